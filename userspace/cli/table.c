/* `unspool table`: a binary's unwind table, as figures or as rows. */
#include "tables/table.h"
#include "base/text.h"
#include "binaries/growing_table.h"
#include "cli/given_binary.h"
#include "cli/symbol_options.h"
#include "cli/verb.h"
#include "sandbox/worker.h"
#include "tables/describe.h"

#include <inttypes.h>

static gboolean dump;

static const GOptionEntry entries[] = {
    {"dump", 0, 0, G_OPTION_ARG_NONE, &dump, "Print the rows instead of the figures", NULL},
    {0},
};

struct dump {
    const struct table *table;
    GString *rule;
};

static void print_row(const struct table_row *row, void *context)
{
    struct dump *state = context;
    uint64_t elf_vaddr;
    if (!table_elf_vaddr(state->table, row->start_offset, &elf_vaddr))
        return;
    rule_describe(g_string_truncate(state->rule, 0), row->rule,
                  table_figures(state->table).machine);
    printf("%08" PRIx64 "-%08" PRIx64 " %c %s\n", elf_vaddr,
           elf_vaddr + (row->end_offset - row->start_offset), row->starts_function ? '>' : ' ',
           state->rule->str);
}

static void print_rows(const struct table *table)
{
    g_autoptr(GString) rule = g_string_new(NULL);
    table_visit_rows(table, print_row, &(struct dump){table, rule});
}

static void print_figures(const struct binary *binary, const struct table *table,
                          struct binary_store_totals totals, int64_t load_us)
{
    struct table_figures figures = table_figures(table);
    g_autofree char *path = text_printable(binary_path(binary));
    printf("file       %s\n", path);
    printf("build ID   %s\n", *binary_build_id(binary) ? binary_build_id(binary) : "none");
    printf("functions  %u\n", figures.functions);
    printf("raw rows   %u\n", figures.raw_rows);
    printf("rows       %u\n", figures.rows);
    printf("rules      %u\n", figures.rules);
    printf("bytes      %zu", figures.bytes);
    if (figures.raw_rows)
        printf(" (%.2f for each raw row)", (double)figures.bytes / figures.raw_rows);
    if (totals.tables_built)
        printf("\nbuild time %.1f ms (%.1f million raw rows a second)\n",
               (double)totals.table_build_us / 1000,
               figures.raw_rows / (double)MAX(totals.table_build_us, 1));
    else
        printf("\nbuild time none: the table was in the cache\n");
    printf("load time  %.1f ms (in all, with the function names)\n", (double)load_us / 1000);
}

static bool show_table(const char *path, GError **error)
{
    autoptr(binary_store) store = binary_store_open(symbol_options.cache_dir);
    int64_t start_us = g_get_monotonic_time();
    autoptr(binary) binary = given_binary_load(store, path, error);
    int64_t load_us = g_get_monotonic_time() - start_us;
    if (!binary)
        return false;

    g_autoptr(GBytes) table = binary_newest_table(binary);
    if (dump)
        print_rows(table_of_bytes(table));
    else
        print_figures(binary, table_of_bytes(table), binary_store_totals(store), load_us);
    return true;
}

static int run(char **operands, GError **error)
{
    if (g_strv_length(operands) != 1) {
        error_set(error, UNSPOOL_ERROR_USAGE, "name one ELF file: unspool table ELF");
        return VERB_FAILED;
    }
    return workers_init(error) && show_table(operands[0], error) ? 0 : VERB_FAILED;
}

const struct verb verb_table = {
    .name = "table",
    .operands = "ELF",
    .summary = "Build the unwind table of a binary, and print its size or its rows",
    .options = VERB_OPTIONS(entries, cache_option_entries),
    .run = run,
};
