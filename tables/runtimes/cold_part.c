#include "tables/runtimes/cold_part.h"

#include "tables/cfi/sections.h"

/* It is the function to which most conditional jumps out of @hot lead. */
struct file_range image_cold_part(const struct image *image, struct export hot)
{
    enum {
        JUMP_BYTES = 6,
        FEWEST_JUMPS = 16,
        MOST_JUMPS = 1024
    };
    uint64_t targets[MOST_JUMPS];
    size_t count = 0;
    struct span code = export_code(image, hot).span;
    for (size_t at = 0; at + JUMP_BYTES <= code.size && count < MOST_JUMPS; at++) {
        uint64_t target = at + JUMP_BYTES + (uint64_t)(int32_t)span_uint(code, at + 2, 4);
        if ((span_uint(code, at, 2) & 0xf0ff) == 0x800f && target >= hot.size)
            targets[count++] = hot.elf_vaddr + target;
    }

    struct cfi_index index;
    if (image->machine != EM_X86_64 || count < FEWEST_JUMPS ||
        !cfi_index_open(&index, image, cfi_find_eh_frame(image)))
        return (struct file_range){0};
    for (uint64_t start, end; cfi_index_next(&index, &start, &end);) {
        size_t inside = 0;
        for (size_t i = 0; i < count; i++)
            inside += targets[i] >= start && targets[i] < end;
        if (inside > count / 2)
            return image_code_range(image, start, end - start);
    }
    return (struct file_range){0};
}
