/* The kernel side's knowledge of the architecture that it is compiled for. */
#pragma once

#include "tables/types.h"

#ifdef UNSPOOL_ARCH_x86_64
#include "bpf/x86_64/arch.h"
#else
#include "bpf/aarch64/arch.h"
#endif
