/*
 * Usage: table_costs ELF
 *
 * Prints, as JSON, what a file's table costs to build, check and search, beside what libdw takes
 * only to visit the same rows. Times are CPU seconds.
 */
#include "tables/format.h"
#include "tables/table.h"

#include <elfutils/libdw.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#define LOOKUPS 1000000
#define MAX_LINES 32

/* With @lines, it notes each distinct line that is read. */
struct table_reader {
    const struct table *table;
    uint32_t *lines;
    size_t *line_count;
};

ALWAYS_INLINE const void *table_line(const struct table_reader *reader, uint32_t line)
{
    if (reader->lines) {
        size_t i = 0;
        for (reader->lines[*reader->line_count] = line; reader->lines[i] != line;)
            i++;
        *reader->line_count += i == *reader->line_count;
    }
    return reader->table + line;
}

#include "tables/lookup.h"

static double cpu_seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static void collect_row(const struct table_row *row, void *rows)
{
    g_array_append_vals(rows, row, 1);
}

static double time_libdw(Elf *elf, const struct table *table, GArray *rows)
{
    double start = cpu_seconds();
    Dwarf_CFI *cfi = dwarf_getcfi_elf(elf);
    for (size_t i = 0; cfi && i < rows->len; i++) {
        uint64_t elf_vaddr = 0;
        g_autofree Dwarf_Frame *frame = NULL;
        table_elf_vaddr(table, g_array_index(rows, struct table_row, i).start_offset, &elf_vaddr);
        dwarf_cfi_addrframe(cfi, elf_vaddr, &frame);
    }
    return cfi ? cpu_seconds() - start : 0;
}

static void print_lookups(const struct table *table, GArray *rows)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    g_autofree uint32_t *offsets = g_new(uint32_t, LOOKUPS);
    struct unwind_rule rule = {0};
    size_t total_lines = 0;
    for (size_t i = 0; i < LOOKUPS; i++) {
        uint32_t lines[MAX_LINES];
        size_t count = 0;
        int32_t row = g_rand_int_range(random, 0, (int32_t)rows->len);
        offsets[i] = g_array_index(rows, struct table_row, row).end_offset - 1;
        table_lookup(&(struct table_reader){table, lines, &count}, offsets[i], &rule);
        total_lines += count;
    }

    /* Each lookup waits for the one before, as in a walk. */
    double start = cpu_seconds();
    for (size_t i = 0; i < LOOKUPS; i++)
        rule = table_rule(table, offsets[i] + rule.link_words);
    printf("\"lookup\": %g, \"lines\": %g, ", (cpu_seconds() - start) / LOOKUPS,
           (double)total_lines / LOOKUPS);
}

int main(int argc, char **argv)
{
    elf_version(EV_CURRENT);
    Elf *elf = argc == 2 ? elf_begin(open(argv[1], O_RDONLY), ELF_C_READ_MMAP, NULL) : NULL;
    double start = cpu_seconds();
    g_autoptr(GBytes) bytes = elf ? table_build(elf, NULL, NULL) : NULL;
    double built = cpu_seconds();
    const struct table *table =
        bytes ? table_check(g_bytes_get_data(bytes, NULL), g_bytes_get_size(bytes), NULL) : NULL;
    double checked = cpu_seconds();
    if (!table || table->raw_rows == 0) {
        fputs("Usage: table_costs ELF, which must have unwind information\n", stderr);
        return 2;
    }

    g_autoptr(GArray) rows = g_array_new(false, false, sizeof(struct table_row));
    table_visit_rows(table, collect_row, rows);
    printf("{\"raw_rows\": %u, \"bytes\": %zu, \"build\": %g, \"check\": %g, ", table->raw_rows,
           g_bytes_get_size(bytes), built - start, checked - built);
    print_lookups(table, rows);
    printf("\"libdw\": %g}\n", time_libdw(elf, table, rows));
    return 0;
}
