/* How often each instruction of one binary was sampled, for llvm-profgen --unsymbolized-profile. */
#include "report/format.h"

#include <inttypes.h>

struct hit {
    uint64_t elf_vaddr;
    int64_t count;
};

static int by_address(const void *left, const void *right)
{
    const struct hit *a = left, *b = right;
    return (a->elf_vaddr > b->elf_vaddr) - (a->elf_vaddr < b->elf_vaddr);
}

void write_profgen(const struct report *report)
{
    const struct view *view = report->view;
    const struct profile *profile = view->sides[BEFORE].profile;
    string_id build_id = profile_find_string(profile, report->build_id);
    g_autoptr(GArray) hits = array_of(struct hit);
    struct intern_index index = {0};
    for (guint i = 0; i < view->entries->len; i++) {
        const struct view_entry *entry = view_entry(view, i);
        if (entry->path == INTERN_NONE || !profile_stack(profile, entry->stack)->depth)
            continue;
        const struct profile_location *leaf =
            profile_location(profile, profile_frames(profile, entry->stack)[0]);
        if (profile_mapping(profile, leaf->mapping)->build_id != build_id)
            continue;
        uint32_t at = intern_row(&index, hits, &(struct hit){leaf->address, 0}, sizeof(uint64_t));
        g_array_index(hits, struct hit, at).count += entry->tally.count;
    }
    intern_index_clear(&index);
    g_array_sort(hits, by_address);

    /* Ranges of instructions that ran, then branches, of which a clock's samples have none. */
    fprintf(report->stream, "%u\n", hits->len);
    for (guint i = 0; i < hits->len; i++) {
        const struct hit *hit = &g_array_index(hits, struct hit, i);
        fprintf(report->stream, "%" PRIx64 "-%" PRIx64 ":%" PRId64 "\n", hit->elf_vaddr,
                hit->elf_vaddr, hit->count);
    }
    fputs("0\n", report->stream);
}
