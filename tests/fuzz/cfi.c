/* An ELF file to a table. The file is also its own debug file. */
#include "tests/fuzz/table_use.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    g_autofree char *file = g_memdup2(data, size);
    elf_version(EV_CURRENT);
    Elf *elf = elf_memory(file, size);
    build_and_use_table(elf, elf);
    elf_end(elf);
    return 0;
}
