#include "stacks/perf_map.h"

#include "base/scope.h"

#include <criterion/criterion.h>
#include <sys/mman.h>

static int file_of(const char *text)
{
    int fd = memfd_create("map", MFD_CLOEXEC);
    cr_assert_eq(write(fd, text, strlen(text)), (ssize_t)strlen(text));
    return fd;
}

/* "-" stands for no name. */
static void expect_name(const char *map, struct perf_map_query query, const char *wanted)
{
    autofd int fd = file_of(map);
    perf_map_search(fd, &query, 1);
    cr_expect_str_eq(query.name ?: "-", wanted, "'%s', not '%s'", query.name ?: "-", wanted);
    g_free(query.name);
}

#define AT(pc) ((struct perf_map_query){.runtime_pc = (pc), .size_after = UINT64_MAX})
#define BETWEEN(pc, before, after) ((struct perf_map_query){pc, before, after, NULL, false})

Test(perf_map, each_runtimes_lines_are_read)
{
    expect_name("0x00007f10 0x00000020 long Fib.fib(int)\n", AT(0x7f2f), "long Fib.fib(int)");
    expect_name("7F10 2A void [App] P::Main()[Tier1]\n", AT(0x7f39), "void [App] P::Main()[Tier1]");
    expect_name("7f10 b py::main:/a b.py\n", AT(0x7f10), "py::main:/a b.py");
    expect_name("7f10 20 JS:*fib /a.js:1:13\n", AT(0x7f10), "fib /a.js:1:13");
    expect_name("\r\nnonsense\r\n7f10\t20  f \r\n", AT(0x7f10), "f");
}

Test(perf_map, only_hotspots_lines_are_a_snapshot)
{
    autofd int fd = file_of("0x00007f10 0x00000020 long Fib.fib(int)\n0x8f10 20 void P::Main()\n");
    struct perf_map_query queries[] = {AT(0x7f10), AT(0x8f10)};
    perf_map_search(fd, queries, 2);
    cr_expect(queries[0].name && queries[0].is_snapshot);
    cr_expect(queries[1].name && !queries[1].is_snapshot);
    g_free(queries[0].name);
    g_free(queries[1].name);
}

Test(perf_map, an_address_outside_every_whole_line_has_no_name)
{
    expect_name("7f10 20 f\n", AT(0x7f30), "-");
    expect_name("7f10 20 f\n", AT(0x7f0f), "-");
    expect_name("7f10 20 still_being_writ", AT(0x7f10), "-");
    expect_name("7f10 20\n7f10 -1 f\n10000000000007f10 20 f\n", AT(0x7f10), "-");
    expect_name("ffffffffffffff00 ffff wraps\n", AT(0x10), "-");
}

Test(perf_map, a_reused_address_gets_the_name_of_its_time_or_none)
{
    static const char map[] = "100 10 aa\n100 10 bb\n100 10 cc\n";
    expect_name(map, BETWEEN(0x100, 0, 10), "aa");
    expect_name(map, BETWEEN(0x100, 20, 20), "bb");
    expect_name(map, BETWEEN(0x100, 30, 30), "cc");
    expect_name(map, BETWEEN(0x100, 10, 20), "-");
    expect_name(map, BETWEEN(0x100, 0, 0), "aa"); /* the line was written late */
    expect_name("100 10 JS:^f\n100 10 JS:*f\n", AT(0x100), "f");
}

Test(perf_map, lines_are_found_wherever_reads_split_them)
{
    enum {
        COUNT = 5000,
        SPACING = 64
    };
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    g_autoptr(GString) map = g_string_new(NULL);
    static struct perf_map_query queries[COUNT];
    for (int i = 0; i < COUNT; i++) {
        int padding = i % 1000 == 0 ? 200000 : g_rand_int_range(random, 40, 200);
        g_string_append_printf(map, "%*s\n%x %x f%d\n", padding, "1 ffffff inside another line",
                               i * SPACING, SPACING, i);
        queries[COUNT - 1 - i] = AT(i * SPACING + g_rand_int_range(random, 0, SPACING));
    }

    autofd int fd = file_of(map->str);
    perf_map_search(fd, queries, COUNT);
    for (int i = 0; i < COUNT; i++) {
        g_autofree char *wanted = g_strdup_printf("f%d", (int)queries[i].runtime_pc / SPACING);
        cr_assert_str_eq(queries[i].name, wanted);
        g_free(queries[i].name);
    }
}
