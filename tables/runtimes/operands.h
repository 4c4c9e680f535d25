/*
 * What the first instructions of a small function refer to. That leads from an exported function to
 * a variable that has no symbol. Files of either architecture are read on either host.
 */
#pragma once

#include "tables/image.h"

#define MAX_OPERANDS 16
#define MAX_OPERAND_CODE_BYTES 128

struct operands {
    /* The addresses that are loaded from or computed, relative to the code, in order. */
    uint64_t elf_vaddrs[MAX_OPERANDS];
    size_t count;
    /* A constant that is added to the thread pointer, as a program's own thread-locals have. */
    int32_t thread_offset;
    /* A constant that is added to the start of the module's block, after a call that found that. */
    int32_t block_offset;
};

void x86_64_operands(struct region code, struct operands *operands);
void aarch64_operands(struct region code, struct operands *operands);
