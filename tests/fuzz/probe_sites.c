/* Where the probes of an ELF file's functions go. */
#include "probes/allocators.h"
#include "probes/sites.h"

static void check(GArray *found, size_t size)
{
    g_autoptr(GArray) sites = found;
    for (guint i = 0; sites && i < sites->len; i++)
        g_assert(g_array_index(sites, struct probe_site, i).file_offset < size);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    g_autofree char *image = g_memdup2(data, size);
    elf_version(EV_CURRENT);
    Elf *elf = elf_memory(image, size);
    char *functions[] = {"loops_when_cold", "loops_by_table", "chosen", "versioned@OLD", NULL};
    check(sites_find(elf, functions, NULL), size);
    check(sites_find(elf, (char *[]){USDT_MARK "shop:guarded", "shop::total", NULL}, NULL), size);
    check(allocator_sites_find(elf, NULL), size);
    elf_end(elf);
    return 0;
}
