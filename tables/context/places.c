#include "tables/context/places.h"

#include "tables/go/pclntab.h"
#include "tables/go/scripts.h"
#include "tables/runtimes/exports.h"

/* runtime.g has its stack's bounds and its saved registers first. */
#define LEAST_LABELS_OFFSET 128

static struct region go_code(const struct image *image, const struct go_pclntab *table,
                             const char *name, uint8_t flags)
{
    struct go_function function;
    for (uint32_t i = 0; i < table->function_count; i++)
        if (go_function_at(table, i, &function) && (function.flags & flags) == flags &&
            g_str_equal(function.name, name))
            return (struct region){function.start_vaddr,
                                   span_slice(image_bytes(image, function.start_vaddr), 0,
                                              function.end_vaddr - function.start_vaddr)};
    return (struct region){0};
}

/* The offset in the last `mov %reg, OFFSET(%reg)` that is not to the stack. */
static uint32_t last_store_x86_64(struct span code)
{
    uint32_t offset = 0;
    for (size_t at = 0; at < code.size; at++)
        if ((span_uint(code, at, 3) & 0xc0fff8) == 0x808948 &&
            (span_uint(code, at + 2, 1) & 7) != 4)
            offset = (uint32_t)span_uint(code, at + 3, 4);
    return offset;
}

/* The same for `str xN, [xM, #OFFSET]`. */
static uint32_t last_store_aarch64(struct span code)
{
    uint32_t offset = 0;
    for (struct cursor words = cursor_over(code); cursor_left(&words);) {
        uint32_t word = cursor_u32(&words), bytes = (word >> 10 & 0xfff) * 8;
        if (word >> 22 == 0x3e4 && (word >> 5 & 31) != 31 && bytes >= LEAST_LABELS_OFFSET)
            offset = bytes;
    }
    return offset;
}

static void find_go_labels(const struct image *image, struct context_places *places)
{
    /* It came with the list. Earlier releases keep a map, and a program without it has no labels.
     */
    struct span marker = SPAN("runtime/pprof.mergeLabelSets");
    struct go_pclntab table;
    if (!go_pclntab_find(image, &table) || span_find(table.names, marker) >= table.names.size)
        return;

    bool is_x86 = image->machine == EM_X86_64;
    struct span setter = go_code(image, &table, "runtime/pprof.runtime_setProfLabel", 0).span;
    struct region switcher = go_code(image, &table, "runtime.systemstack", GO_SPWRITE);
    uint32_t labels_offset = is_x86 ? last_store_x86_64(setter) : last_store_aarch64(setter);
    uint32_t curg_offset = (is_x86 ? &go_x86_64 : &go_aarch64)->find_curg_offset(switcher.span);
    if (labels_offset < LEAST_LABELS_OFFSET || !curg_offset)
        return;
    places->go_labels_offset = labels_offset;
    places->go_curg_offset = curg_offset;
    struct region strings = image_find_section(image, ".rodata").region;
    if (strings.span.size) {
        places->go_strings_vaddr = strings.elf_vaddr;
        places->go_strings_file_offset = (uint32_t)(strings.span.bytes - image->file.bytes);
        places->go_strings_size = (uint32_t)strings.span.size;
    }
    thread_local_find_in(image,
                         is_x86 ? switcher : go_code(image, &table, "runtime.load_g", GO_ASSEMBLY),
                         &places->go_g);
}

void context_places_find(Elf *elf, struct context_places *places)
{
    struct image image;
    *places = (struct context_places){0};
    if (!image_open(&image, elf, NULL) || image.pointer_size != 8 || !image.segment_count)
        return;
    thread_local_find_export(&image, "otel_thread_ctx_v1", &places->thread_record);
    find_go_labels(&image, places);
    if (!context_places_are_empty(places)) {
        places->text_vaddr = image.segments[0].elf_vaddr;
        places->text_file_offset = image.segments[0].file_offset;
    }
}
