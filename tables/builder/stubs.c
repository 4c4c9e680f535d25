/* Rows for code that has no CFI, but whose instructions are known by heart. They are exact. */
#include "tables/builder/sources.h"

#define X86_RET 0xc3

bool section_is_plt(const struct image_section *section)
{
    static const char *const names[] = {".plt", ".plt.got", ".plt.sec", ".plt.bnd", ".iplt", NULL};
    return g_strv_contains(names, section->name);
}

void source_plt(struct row_set *rows)
{
    for (struct image_section section = {0}; image_next_code_section(rows->image, &section);)
        if (section_is_plt(&section))
            rows->arch->add_plt(rows, section.region);
}

struct region find_sigreturn(const struct arch *arch, struct region code)
{
    struct region first = {0};
    for (size_t i = 0; i < G_N_ELEMENTS(arch->sigreturn_code); i++) {
        size_t at = span_find(code.span, arch->sigreturn_code[i]);
        if (at < code.span.size) {
            first.elf_vaddr = code.elf_vaddr + at;
            first.span = span_slice(code.span, at, arch->sigreturn_code[i].size);
            code.span.size = at;
        }
    }
    return first;
}

/*
 * A handler returns to the trampoline's first byte, and a return address is looked up one byte
 * back. So the rule starts a byte early, as glibc's FDE does, unless that byte is an instruction
 * that a sample could stop at.
 */
void add_sigreturn(struct row_set *rows, struct region call, bool after_padding)
{
    bool early = after_padding && call.span.bytes > rows->image->file.bytes &&
                 (rows->arch->has_link_register || call.span.bytes[-1] != X86_RET);
    if (rows_begin_function(rows, call.elf_vaddr - early, call.span.size + early))
        rows_add(rows, call.elf_vaddr - early, &(struct unwind_rule){.kind = RULE_SIGNAL});
}

/* A program has one or two. The bound keeps the search linear. */
#define MAX_TRAMPOLINES_IN_GAP 8

void source_sigreturn(struct row_set *rows, size_t min_gap)
{
    g_autoptr(GArray) gaps = rows_gaps(rows, min_gap);
    for (size_t i = 0; i < gaps->len; i++) {
        struct region gap = g_array_index(gaps, struct region, i);
        if (gap.span.size > GAP_MAX_BYTES)
            continue;
        for (int found = 0; found < MAX_TRAMPOLINES_IN_GAP; found++) {
            struct region call = find_sigreturn(rows->arch, gap);
            if (call.span.size == 0)
                break;
            add_sigreturn(rows, call, call.elf_vaddr > gap.elf_vaddr);
            size_t used = call.elf_vaddr + call.span.size - gap.elf_vaddr;
            gap = (struct region){gap.elf_vaddr + used, span_from(gap.span, used)};
        }
    }
}

/* The rule is for one byte: a return address is looked up there, and no instruction starts there.
 */
void source_fibers(struct row_set *rows, size_t min_gap)
{
    const struct arch *arch = rows->arch;
    g_autoptr(GArray) gaps = rows_gaps(rows, min_gap);
    for (size_t i = 0; i < gaps->len; i++) {
        struct region gap = g_array_index(gaps, struct region, i);
        if (gap.span.size > GAP_MAX_BYTES)
            continue;
        size_t end = span_find(gap.span, arch->fiber_code_before) + arch->fiber_code_before.size;
        for (size_t way = 0; way < G_N_ELEMENTS(arch->fiber_code_after); way++) {
            struct span after = arch->fiber_code_after[way];
            if (after.size && span_starts_with(span_from(gap.span, end), after) &&
                rows_begin_function(rows, gap.elf_vaddr + end - 1, 1))
                rows_add(rows, gap.elf_vaddr + end - 1,
                         &(struct unwind_rule){.kind = RULE_OUTERMOST});
        }
    }
}
