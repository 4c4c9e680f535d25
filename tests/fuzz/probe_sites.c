/* Where the probes of an ELF file's functions go. */
#include "probes/sites.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    g_autofree char *image = g_memdup2(data, size);
    elf_version(EV_CURRENT);
    Elf *elf = elf_memory(image, size);
    char *functions[] = {"loops_when_cold", "loops_by_table", "chosen", "versioned@OLD", NULL};
    g_autoptr(GArray) sites = sites_find(elf, functions, NULL);
    for (guint i = 0; sites && i < sites->len; i++)
        g_assert(g_array_index(sites, struct probe_site, i).file_offset < size);
    elf_end(elf);
    return 0;
}
