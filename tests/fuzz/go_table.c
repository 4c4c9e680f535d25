/* A Go program's function table: every query of the reader, and the rows built from it. */
#include "tables/go/pclntab.h"
#include "tests/fuzz/table_use.h"

#define MAX_FUNCTIONS_READ 200

static size_t read_function(const struct go_pclntab *table, const struct go_function *function)
{
    uint64_t last_vaddr = function->end_vaddr - 1;
    int32_t file = go_value_at(table, function, function->file_table, last_vaddr);
    int32_t inlined = go_value_at(table, function, function->inline_table, last_vaddr);
    struct go_inlined_call call;
    struct go_function found;
    return strlen(function->name) + strlen(go_file_name(table, function, file)) +
           (go_inlined_call(table, function, inlined, &call) ? strlen(call.name) : 0) +
           go_function_find(table, last_vaddr, &found);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    g_autofree char *file = g_memdup2(data, size);
    elf_version(EV_CURRENT);
    Elf *elf = elf_memory(file, size);

    struct image image;
    struct go_pclntab table;
    if (image_open(&image, elf, NULL) && go_pclntab_find(&image, &table)) {
        struct go_function function;
        volatile size_t sink = 0;
        for (uint32_t i = 0; i < MIN(table.function_count, MAX_FUNCTIONS_READ); i++)
            if (go_function_at(&table, i, &function))
                sink = sink + read_function(&table, &function);
        build_and_use_table(elf, NULL);
    }
    elf_end(elf);
    return 0;
}
