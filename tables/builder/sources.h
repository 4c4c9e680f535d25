/*
 * The sources of rows. build.c runs them in this order; see rows.h for how they combine. None can
 * fail, other than by a limit (see row_set.excess): what is damaged or not understood is left
 * without rows, or is RULE_UNSUPPORTED.
 */
#pragma once

#include "tables/builder/rows.h"

/*
 * A source may read code only where table_digest() does, or one file could spoil the table of
 * another. Of large code that is the PLT, what it takes to make the rows of the peculiar FDEs, and
 * gaps that are neither padding nor longer than this.
 */
#define GAP_MAX_BYTES (4U << 20)
/* Before a gap or a watched function, so much is digested too: clone() ends there. */
#define LEAD_BYTES 32
/* And so much from the entry point on. */
#define ENTRY_BYTES 128

/* Is @gap shorter than the alignment of the function after it? gold often pads twice to 16. */
static inline bool gap_could_be_padding(struct region gap)
{
    const uint64_t max_alignment = 64;
    uint64_t end_vaddr = (gap.elf_vaddr + gap.span.size) | max_alignment;
    uint64_t alignment = end_vaddr & -end_vaddr;
    return gap.span.size < (alignment == 16 ? 32 : alignment);
}

/* The outermost frame of each of Python's greenlets. */
void source_greenlet(struct row_set *rows);
void source_eh_frame(struct row_set *rows);
/* Only the few FDEs whose rows may depend on their code: signal frames, and watched functions. */
void source_peculiar_fdes(struct row_set *rows);
/*
 * Only the FDEs that .eh_frame_hdr lists for @code, which has struct region, in order; and the next
 * after each, so that code which has none is left between two functions.
 */
void source_indexed_fdes(struct row_set *rows, const GArray *code);
void source_go(struct row_set *rows);
/* @holder is the binary or its debug file. */
void source_debug_frame(struct row_set *rows, const struct image *holder);
/* PLT entries: lld and mold give them no CFI, and no linker does on arm64. */
void source_plt(struct row_set *rows);
/* Signal trampolines with no CFI (musl, the arm64 vDSO), in gaps of at least @min_gap bytes. */
void source_sigreturn(struct row_set *rows, size_t min_gap);
/* The outermost frame of a fiber's own stack, in such gaps: Boost.Context's, which PHP's are. */
void source_fibers(struct row_set *rows, size_t min_gap);
/*
 * What the instructions of the remaining code imply. Padding is skipped unless @reads_every_gap.
 * If there is much such code, all but its short gaps are left as RULE_UNREAD.
 */
void source_inferred(struct row_set *rows, bool reads_every_gap);
/* After every source: sets RULE_CLONES and RULE_OVERWRITTEN, around the watched functions. */
void mark_hazards(struct row_set *rows);

/* The sources that read the gaps which CFI and the PLT leave, and then mark_hazards(). */
void add_sources_of_gaps(struct row_set *rows, bool reads_every_gap);

/* Unread code, parted for table_extend(). Each lists struct region; the first two are in order. */
struct unread_parts {
    GArray *wanted; /* the whole functions around the addresses */
    GArray *rest;
    GArray *exits; /* where those functions may jump to, a byte each */
};
/* @unread and @addresses list struct region, in order. */
void part_unread(const struct row_set *rows, const GArray *unread, const GArray *addresses,
                 const struct unread_parts *parts);
/* @code may be empty. */
void add_unread(struct row_set *rows, struct region code);
/* All the gaps that the sources so far leave. */
void source_unread(struct row_set *rows);
/* table_outline() and table_extend(), for an image that is open. */
GBytes *table_outline_image(const struct image *image, GError **error);
GBytes *table_extend_image(const struct table *table, const struct image *image,
                           const uint32_t *file_offsets, size_t count, GError **error);

/*
 * __builtin_longjmp() loads its destination's frame pointer and then jumps, while its CFI still
 * goes by that register. Gives the address after the load, or 0. Compilers do not inline such a
 * function.
 */
uint64_t find_builtin_longjmp(const struct row_set *rows, uint64_t start_vaddr, uint64_t size);
#define MAX_JUMPER_BYTES 128

/* The function in which greenlets begin. Empty in any other file. */
struct region find_greenlet_root(const struct image *image);
bool section_is_plt(const struct image_section *section);
/* The first rt_sigreturn system call in @code. Empty if there is none. */
struct region find_sigreturn(const struct arch *arch, struct region code);
/* Adds its row. @after_padding: no function needs the byte before it. */
void add_sigreturn(struct row_set *rows, struct region call, bool after_padding);
