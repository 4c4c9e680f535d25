/* Machine code as text. The bytes are untrusted, so a worker decodes them. */
#pragma once

#include "base/error.h"

#include <stdint.h>

#define MAX_DISASSEMBLED_BYTES (1 << 20)

struct instruction {
    uint64_t elf_vaddr;
    uint32_t size;
    char text[100]; /* untrusted, and may lack its NUL */
};

/* In place of workers_init(): a worker cannot load a library itself. */
bool disassembler_init(GError **error);

/* struct instruction, for the @size bytes at @file_offset in @fd. @machine is an EM_* value. */
GBytes *disassemble(int fd, uint32_t file_offset, uint32_t size, uint64_t elf_vaddr,
                    uint16_t machine, GError **error);
