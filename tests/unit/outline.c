/* Rules and names that are read for a few addresses, against those of the whole file. */
#include "binaries/saved_names.h"
#include "tables/cfi/sections.h"

#include <criterion/criterion.h>
#include <dlfcn.h>

#define ROUNDS 4
#define RANDOM_ADDRESSES 150
/* In an FDE as compilers write it. */
#define FDE_START_AT 8
#define FDE_SIZE_AT 12

struct library {
    char *bytes;
    Elf *elf;
    struct image image;
};

static void library_open(struct library *library, const char *soname, const char *function)
{
    Dl_info found;
    size_t size;
    cr_assert(dladdr(dlsym(dlopen(soname, RTLD_LAZY), function), &found));
    cr_assert(g_file_get_contents(found.dli_fname, &library->bytes, &size, NULL));
    elf_version(EV_CURRENT);
    library->elf = elf_memory(library->bytes, size);
    cr_assert(image_open(&library->image, library->elf, NULL));
}

static void library_clear(struct library *library)
{
    elf_end(library->elf);
    g_free(library->bytes);
}

static void add_to_word(const uint8_t *word, int32_t change)
{
    *(int32_t *)word += change;
}

/* Some functions become empty, run into the next, or start where the one before does. */
static void disorder(const struct image *image, GRand *random)
{
    struct cfi_index index;
    cr_assert(cfi_index_open(&index, image, cfi_find_eh_frame(image)));
    for (size_t i = 1; i < cfi_index_count(&index); i++) {
        uint64_t offset, before = cfi_index_at(&index, i - 1, &offset);
        int32_t back = (int32_t)(before - cfi_index_at(&index, i, &offset));
        const uint8_t *fde = index.eh_frame.span.bytes + offset;
        /* Inferred, the entry point's rules are not marked as guesses. */
        int way = before - back == image->entry_vaddr ? -1 : g_rand_int_range(random, 0, 10);
        if (way == 0)
            add_to_word(fde + FDE_SIZE_AT, -*(const int32_t *)(fde + FDE_SIZE_AT));
        if (way == 1)
            add_to_word(fde + FDE_SIZE_AT, g_rand_int_range(random, 1, 2000));
        if (way == 2) {
            add_to_word(fde + FDE_START_AT, back);
            add_to_word(index.entries.next + 8 * i, back);
        }
    }
}

static const struct table *checked(GBytes *bytes)
{
    const struct table *table =
        table_check(g_bytes_get_data(bytes, NULL), g_bytes_get_size(bytes), NULL);
    cr_assert(table);
    return table;
}

static void note_hazard(const struct table_row *row, void *offsets)
{
    if (row->rule->flags & ~RULE_GUESSED || row->rule->kind == RULE_SIGNAL)
        g_array_append_val(offsets, row->start_offset);
}

struct comparison {
    const struct table *whole, *grown;
    size_t equal_rows;
};

static uint64_t start_at(const struct table *table, uint32_t file_offset)
{
    uint64_t elf_vaddr = 0, start_vaddr = 0;
    table_elf_vaddr(table, file_offset, &elf_vaddr);
    table_function_start(table, elf_vaddr, &start_vaddr);
    return start_vaddr;
}

/* Guesses may differ, since they come from less of the code. */
static void compare_row(const struct table_row *row, void *context)
{
    struct comparison *both = context;
    const uint32_t ends[] = {row->start_offset, row->end_offset - 1};
    for (size_t i = 0; i < 2 && !(row->rule->flags & RULE_GUESSED); i++) {
        struct unwind_rule whole = table_rule(both->whole, ends[i]);
        struct unwind_rule grown = table_rule(both->grown, ends[i]);
        if (grown.kind == RULE_UNREAD)
            continue;
        if (memcmp(&whole, &grown, sizeof(whole)) != 0 ||
            start_at(both->whole, ends[i]) != start_at(both->grown, ends[i]))
            cr_assert_fail("at %#x: kind %d, not %d; in %#lx, not %#lx", ends[i], grown.kind,
                           whole.kind, start_at(both->grown, ends[i]),
                           start_at(both->whole, ends[i]));
        both->equal_rows += i;
    }
}

static void compare_tables(const struct library *library, GRand *random, bool has_hazards)
{
    g_autoptr(GBytes) whole = table_build(library->elf, NULL, NULL);
    g_autoptr(GBytes) grown = table_outline(library->elf, NULL);
    const struct table_segment *code = library->image.segments;
    for (int round = 0; round < ROUNDS; round++) {
        g_autoptr(GArray) offsets = g_array_new(false, false, sizeof(uint32_t));
        if (round == ROUNDS - 1)
            table_visit_rows(checked(whole), note_hazard, offsets);
        cr_assert(round < ROUNDS - 1 || offsets->len || !has_hazards);
        for (int i = 0; i < RANDOM_ADDRESSES; i++) {
            uint32_t offset = code->file_offset + g_rand_int(random) % code->size;
            g_array_append_val(offsets, offset);
        }
        g_autoptr(GBytes) last = grown;
        grown = table_extend(checked(last), library->elf, (uint32_t *)offsets->data, offsets->len,
                             NULL);

        struct comparison both = {checked(whole), checked(grown), 0};
        for (guint i = 0; i < offsets->len; i++)
            cr_assert_neq(table_rule(both.grown, g_array_index(offsets, uint32_t, i)).kind,
                          RULE_UNREAD);
        table_visit_rows(both.whole, compare_row, &both);
        table_visit_rows(both.grown, compare_row, &both);
        cr_assert_gt(both.equal_rows, RANDOM_ADDRESSES);
    }
}

Test(outline, rules_that_are_found_by_function_are_those_of_the_whole_table)
{
    for (uint32_t seed = 0; seed < 4; seed++) {
        g_autoptr(GRand) random = g_rand_new_with_seed(seed);
        __attribute__((cleanup(library_clear))) struct library library;
        /* One has clone(), and the other throws. */
        library_open(&library, seed == 1 ? "libgcc_s.so.1" : "libc.so.6",
                     seed == 1 ? "_Unwind_Resume" : "clone");
        if (seed > 1)
            disorder(&library.image, random);
        compare_tables(&library, random, seed <= 1);
    }
}

static struct saved_names names_of(GBytes *bytes)
{
    struct saved_names names;
    cr_assert(
        saved_names_open(&names, g_bytes_get_data(bytes, NULL), g_bytes_get_size(bytes), NULL));
    return names;
}

Test(outline, names_that_are_read_near_addresses_are_those_of_the_whole_file)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    __attribute__((cleanup(library_clear))) struct library library;
    library_open(&library, "libc.so.6", "clone");
    g_autoptr(GBytes) whole = saved_names_build(library.elf, NULL);
    struct saved_names all = names_of(whole);
    size_t named = 0;
    for (int round = 0; round < 20; round++) {
        uint64_t elf_vaddrs[20];
        for (size_t i = 0; i < G_N_ELEMENTS(elf_vaddrs); i++)
            elf_vaddrs[i] = library.image.segments->elf_vaddr +
                            g_rand_int(random) % library.image.segments->size;
        g_autoptr(GBytes) part =
            saved_names_build_near(library.elf, elf_vaddrs, G_N_ELEMENTS(elf_vaddrs), NULL);
        struct saved_names near = names_of(part);
        cr_assert_lt(near.count, all.count / 2);
        for (size_t i = 0; i < G_N_ELEMENTS(elf_vaddrs); i++) {
            const char *name = saved_names_find(&all, elf_vaddrs[i], elf_vaddrs[i]);
            cr_assert_str_eq(saved_names_find(&near, elf_vaddrs[i], elf_vaddrs[i]) ?: "",
                             name ?: "");
            named += name != NULL;
        }
    }
    cr_assert_gt(named, 20);
}
