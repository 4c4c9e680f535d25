/* An ELF file to a table. The file is also its own debug file. */
#include "tests/fuzz/table_use.h"

/* Whatever .eh_frame_hdr says, an address that was asked for does not stay unread. */
static void grow_outline(Elf *elf)
{
    g_autoptr(GBytes) outline = table_outline(elf, NULL);
    size_t count = 0;
    const struct table_segment *code =
        outline ? table_segments(checked_table(outline), &count) : NULL;
    if (count == 0)
        return;
    const uint32_t offsets[] = {code->file_offset + code->size / 3,
                                code->file_offset + code->size - 1};
    g_autoptr(GBytes) grown =
        table_extend(checked_table(outline), elf, offsets, G_N_ELEMENTS(offsets), NULL);
    if (!grown)
        return;
    use_table(checked_table(grown), true);
    for (size_t i = 0; i < G_N_ELEMENTS(offsets); i++)
        g_assert(table_rule(checked_table(grown), offsets[i]).kind != RULE_UNREAD);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    g_autofree char *file = g_memdup2(data, size);
    elf_version(EV_CURRENT);
    Elf *elf = elf_memory(file, size);
    build_and_use_table(elf, elf);
    table_can_be_outlined(elf);
    grow_outline(elf);
    elf_end(elf);
    return 0;
}
