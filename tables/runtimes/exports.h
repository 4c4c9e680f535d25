/* The symbols that a file defines for the dynamic linker. They are there when it is stripped. */
#pragma once

#include "tables/image.h"
#include "tables/runtimes/descriptor.h"
#include "tables/runtimes/operands.h"

struct export
{
    uint64_t elf_vaddr; /* 0 if there is none; of a thread-local, its offset plus 1 */
    uint64_t size;
    uint64_t index; /* among the dynamic symbols */
    bool is_thread_local;
};

struct export image_export(const struct image *image, const char *name);
struct region export_code(const struct image *image, struct export function);

/*
 * The address of the GOT slot through which the file reaches a variable that it exports, or 0 if it
 * needs none. A program may have its own copy of a library's variable; the slot leads to that.
 */
uint64_t image_got_slot(const struct image *image, const char *name);

/* The value of the first dynamic entry with this DT_* tag, or 0. */
uint64_t image_dynamic_value(const struct image *image, int64_t tag);

/* Where code at these addresses is in the file. Empty if it is not code. */
struct file_range image_code_range(const struct image *image, uint64_t elf_vaddr, uint64_t size);

struct operands code_operands(const struct image *image, struct region code);
/* All zero if @function is not exported. */
struct operands export_operands(const struct image *image, const char *function);
