/* What an x86 instruction does to control, for inference and for the placing of probes. */
#pragma once

#include "tables/inferred/instruction.h"

#include <Zydis/Zydis.h>

enum flow x86_flow_of(const ZydisDecodedInstruction *decoded);
