/* An ELF file's names, and a block of names as it might come back from the cache. */
#include "binaries/saved_names.h"

#include <string.h>

static void look_up(const void *bytes, size_t size, bool must_open)
{
    struct saved_names names;
    if (!saved_names_open(&names, bytes, size, NULL)) {
        g_assert(!must_open);
        return;
    }
    volatile size_t length = strlen(names.debuglink);
    for (uint64_t elf_vaddr = 0; elf_vaddr < 0x2000; elf_vaddr += 24)
        length += strlen(saved_names_find(&names, elf_vaddr, elf_vaddr & ~63ULL) ?: "");
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    g_autofree char *image = g_memdup2(data, size);
    look_up(image, size, false);

    elf_version(EV_CURRENT);
    Elf *elf = elf_memory(image, size);
    XXH3_state_t *digest = XXH3_createState();
    XXH3_128bits_reset(digest);
    saved_names_digest(elf, digest);
    XXH3_freeState(digest);
    g_autoptr(GBytes) block = saved_names_build(elf, NULL);
    if (block)
        look_up(g_bytes_get_data(block, NULL), g_bytes_get_size(block), true);
    g_autoptr(GBytes) near = saved_names_build_near(elf, (uint64_t[]){0x1100, size}, 2, NULL);
    if (near)
        look_up(g_bytes_get_data(near, NULL), g_bytes_get_size(near), true);
    elf_end(elf);
    return 0;
}
