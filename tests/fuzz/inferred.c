/* Any bytes as code without CFI, for either architecture: the rows must make a valid table. */
#include "tables/builder/encode.h"
#include "tables/builder/sources.h"

#include <stdlib.h>

#define CODE_VADDR 0x1000

static const struct table *checked(GBytes *bytes)
{
    const struct table *table =
        table_check(g_bytes_get_data(bytes, NULL), g_bytes_get_size(bytes), NULL);
    if (!table)
        abort();
    return table;
}

/* An address that was asked for never stays unread. */
static void infer_on_demand(const struct image *image)
{
    __attribute__((cleanup(rows_clear))) struct row_set rows;
    rows_init(&rows, image, arch_of(image));
    add_unread(&rows, image_segment_region(image, 0));
    rows_end_source(&rows);
    g_autoptr(GBytes) table = encode_table(&rows);
    const uint32_t offsets[] = {(uint32_t)image->file.size - 1, (uint32_t)image->file.size / 3};
    for (size_t i = 0; i < G_N_ELEMENTS(offsets); i++) {
        g_autoptr(GBytes) last = table;
        table = table_extend_image(checked(last), image, &offsets[i], 1, NULL);
        if (table && table_rule(checked(table), offsets[i]).kind == RULE_UNREAD)
            abort();
        if (!table)
            return;
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static struct image image;
    if (size < 2)
        return 0;
    image = (struct image){
        .file = {data + 1, size - 1},
        .machine = data[0] & 1 ? EM_AARCH64 : EM_X86_64,
        .pointer_size = 8,
        .entry_vaddr = CODE_VADDR + (data[0] >> 1),
        .header_count = 1,
        .headers = {{.p_type = PT_LOAD, .p_vaddr = CODE_VADDR, .p_filesz = size - 1}},
        .segment_count = 1,
        .segments = {{CODE_VADDR, 0, size - 1}},
    };
    __attribute__((cleanup(rows_clear))) struct row_set rows;
    rows_init(&rows, &image, arch_of(&image));
    source_inferred(&rows, true);
    rows_end_source(&rows);
    mark_hazards(&rows);

    g_autoptr(GBytes) table = encode_table(&rows);
    checked(table);
    infer_on_demand(&image);
    return 0;
}
