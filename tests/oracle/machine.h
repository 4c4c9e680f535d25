/* What the oracle knows of the processor: its registers, and which instructions transfer control.
 */
#pragma once

#include "tables/regs.h"

#include <sys/types.h>
#include <sys/user.h>

enum transfer {
    TRANSFER_NONE, /* or a direct jump */
    TRANSFER_CALL,
    TRANSFER_INDIRECT, /* a return, or a jump through a register or memory */
    TRANSFER_SYSTEM_CALL,
};

#ifdef UNSPOOL_ARCH_x86_64
#include "tests/oracle/x86_64.h"
#else
#include "tests/oracle/aarch64.h"
#endif
