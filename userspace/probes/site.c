#include "probes/site.h"

struct probe_site *site_add(GArray *sites, const struct code *code,
                            const struct operation *operation, union probe_cookie cookie)
{
    const struct image *image = &code->image;
    if (!operation || !operation->bears_probe ||
        !segment_at_vaddr(image->segments, image->segment_count, operation->elf_vaddr))
        return NULL;
    if (cookie.trap != TRAP_RETURN)
        cookie.trap = operation->is_emulated ? TRAP_EMULATED : TRAP_STEPPED;
    struct probe_site site = {(uint32_t)code_file_offset(code, operation->elf_vaddr), 0, cookie};
    for (guint i = 0; i < sites->len; i++) {
        struct probe_site *known = &g_array_index(sites, struct probe_site, i);
        /* Several of an allocator's probes can share an instruction. */
        if (known->file_offset != site.file_offset ||
            (cookie.heap_call && known->cookie.word != cookie.word))
            continue;
        known->cookie.word |= cookie.word;
        return known;
    }
    g_array_append_val(sites, site);
    return &g_array_index(sites, struct probe_site, sites->len - 1);
}
