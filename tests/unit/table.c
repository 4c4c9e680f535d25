/* The table format, against a plain array with one rule for each byte of code. */
#include "tables/builder/encode.h"
#include "tables/format.h"

#include <criterion/criterion.h>

#define CODE_VADDR 0x7000000
#define CODE_OFFSET 0x1234
#define CODE_BYTES 60000

struct model {
    struct image image;
    struct row_set rows;
    /* Each rule is told apart by its cfa_offset; 0 is RULE_NONE. */
    int32_t rule[CODE_BYTES];
    uint32_t function_start[CODE_BYTES];
};

static struct model *model_new(void)
{
    struct model *model = g_new0(struct model, 1);
    model->image = (struct image){.machine = EM_X86_64,
                                  .pointer_size = 8,
                                  .segment_count = 1,
                                  .segments = {{CODE_VADDR, CODE_OFFSET, CODE_BYTES}}};
    rows_init(&model->rows, &model->image, arch_of(&model->image));
    return model;
}

static void add_row(struct model *model, uint32_t offset, int32_t rule)
{
    rows_add(&model->rows, CODE_VADDR + offset,
             &(struct unwind_rule){.kind = RULE_OFFSET, .cfa_offset = rule});
}

static void add_function(struct model *model, uint32_t start, uint32_t size, int32_t rule)
{
    if (rows_begin_function(&model->rows, CODE_VADDR + start, size))
        add_row(model, start, rule);
}

static GBytes *model_encode(struct model *model)
{
    rows_end_source(&model->rows);
    GBytes *bytes = encode_table(&model->rows);
    rows_clear(&model->rows);
    return bytes;
}

static const struct table *checked(GBytes *bytes)
{
    const struct table *table =
        table_check(g_bytes_get_data(bytes, NULL), g_bytes_get_size(bytes), NULL);
    cr_assert(table);
    return table;
}

/* Mostly below @usual, now and then far longer than a run. */
static uint32_t random_length(GRand *random, int32_t usual)
{
    return g_rand_int_range(random, 1, g_rand_int_range(random, 0, 4000) ? usual + 1 : 10000);
}

static void add_random_functions(struct model *model, GRand *random, int32_t row_bytes)
{
    for (uint32_t start = g_rand_int_range(random, 0, 3); start < CODE_BYTES;) {
        uint32_t end = start + random_length(random, 12 * row_bytes);
        end = MIN(end, CODE_BYTES);
        rows_begin_function(&model->rows, CODE_VADDR + start, end - start);
        int32_t rule = 0;
        for (uint32_t offset = start, row_end = start; offset < end; offset++) {
            if (offset == row_end) {
                rule = g_rand_int_range(random, 1, 40);
                add_row(model, offset, rule);
                row_end += random_length(random, row_bytes);
            }
            model->rule[offset] = rule;
            model->function_start[offset] = start;
        }
        start = end + (g_rand_boolean(random) ? random_length(random, row_bytes) : 0);
    }
}

static void erase_row(const struct table_row *row, void *context)
{
    struct model *model = context;
    for (uint32_t offset = row->start_offset; offset < row->end_offset; offset++)
        model->rule[offset - CODE_OFFSET] -= row->rule->cfa_offset;
}

static bool agrees_at(const struct table *table, const struct model *model, uint32_t offset)
{
    uint64_t start_vaddr = 0;
    bool has_function = table_function_start(table, CODE_VADDR + offset, &start_vaddr);
    return table_rule(table, CODE_OFFSET + offset).cfa_offset == model->rule[offset] &&
           has_function == (model->rule[offset] != 0) &&
           (!has_function || start_vaddr == CODE_VADDR + model->function_start[offset]);
}

Test(table, every_byte_has_the_rule_and_function_that_it_was_given)
{
    for (uint32_t seed = 0; seed < 24; seed++) {
        g_autoptr(GRand) random = g_rand_new_with_seed(seed);
        g_autofree struct model *model = model_new();
        add_random_functions(model, random, 1 << (seed % 12));
        g_autoptr(GBytes) bytes = model_encode(model);
        const struct table *table = checked(bytes);

        uint32_t offset = 0;
        while (offset < CODE_BYTES && agrees_at(table, model, offset))
            offset++;
        cr_assert_eq(offset, CODE_BYTES, "seed %u, offset %u", seed, offset);

        const uint32_t outside[] = {0, CODE_OFFSET - 1, CODE_OFFSET + CODE_BYTES, UINT32_MAX};
        for (size_t i = 0; i < G_N_ELEMENTS(outside); i++)
            cr_assert_eq(table_rule(table, outside[i]).kind, RULE_NONE);

        static const int32_t none[CODE_BYTES];
        table_visit_rows(table, erase_row, model);
        cr_assert_arr_eq(model->rule, none, sizeof(none), "seed %u", seed);
    }
}

Test(table, a_bucket_may_hold_a_function_at_every_byte)
{
    g_autofree struct model *model = model_new();
    for (uint32_t offset = 0; offset < 3 * TABLE_BUCKET_BYTES; offset++)
        add_function(model, offset, 1, (int32_t)offset + 1);
    g_autoptr(GBytes) bytes = model_encode(model);
    const struct table *table = checked(bytes);
    for (uint32_t offset = 0; offset < 3 * TABLE_BUCKET_BYTES; offset++)
        if (table_rule(table, CODE_OFFSET + offset).cfa_offset != (int32_t)offset + 1)
            cr_assert_fail("offset %u", offset);
}

Test(table, an_earlier_source_wins_and_within_one_the_later_start)
{
    g_autofree struct model *model = model_new();
    add_function(model, 150, 10, 2);
    add_function(model, 100, 100, 1);
    add_function(model, 100, 20, 3);
    rows_end_source(&model->rows);
    add_function(model, 90, 11, 4);
    add_function(model, 160, 10, 5);
    add_function(model, CODE_BYTES, 10, 6);
    g_autoptr(GBytes) bytes = model_encode(model);

    const int32_t expected[][2] = {{90, 0},  {100, 1}, {149, 1},       {150, 2},
                                   {160, 5}, {170, 0}, {CODE_BYTES, 0}};
    for (size_t i = 0; i < G_N_ELEMENTS(expected); i++)
        cr_expect_eq(table_rule(checked(bytes), CODE_OFFSET + expected[i][0]).cfa_offset,
                     expected[i][1], "offset %d", expected[i][0]);
}

Test(table, an_empty_table_has_no_rule_anywhere)
{
    g_autofree struct model *model = model_new();
    g_autoptr(GBytes) bytes = model_encode(model);
    cr_expect_eq(table_rule(checked(bytes), CODE_OFFSET).kind, RULE_NONE);
    cr_expect_eq(table_rule(checked(bytes), 0).kind, RULE_NONE);
}

Test(table, more_distinct_rules_than_the_limit_are_refused)
{
    g_autofree struct model *model = model_new();
    rows_begin_function(&model->rows, CODE_VADDR, 1);
    for (int32_t rule = 1; rule < (int32_t)TABLE_MAX_RULES; rule++)
        add_row(model, 0, rule);
    cr_expect(!model->rows.excess);
    add_row(model, 0, -1);
    cr_expect(model->rows.excess);
    rows_clear(&model->rows);
}

static void expect_refused(GBytes *good, size_t offset, uint32_t word, const char *cause)
{
    size_t size = g_bytes_get_size(good);
    g_autofree uint8_t *bytes = g_memdup2(g_bytes_get_data(good, NULL), size);
    memcpy(bytes + offset, &word, sizeof(word));
    g_autoptr(GError) error = NULL;
    cr_assert(!table_check(bytes, size, &error), "%s", cause);
    cr_expect(strstr(error->message, cause), "'%s', not '%s'", error->message, cause);
}

Test(table, the_check_refuses_any_index_that_leaves_its_part)
{
    g_autofree struct model *model = model_new();
    add_function(model, 0, 5000, 8);
    g_autoptr(GBytes) bytes = model_encode(model);
    const struct table *table = checked(bytes);
    const size_t line = TABLE_LINE_BYTES, rule = (table->rules.line + 1) * line;

    expect_refused(bytes, offsetof(struct table, magic), 0, "no header");
    expect_refused(bytes, offsetof(struct table, version), TABLE_VERSION + 1, "version");
    expect_refused(bytes, offsetof(struct table, runs.count), 1U << 30, "size");
    expect_refused(bytes, offsetof(struct table, shapes.line), 0, "size");
    expect_refused(bytes, line + offsetof(struct table_segment, size), UINT32_MAX, "segments");
    expect_refused(bytes, table->buckets.line * line, table->runs.count, "buckets");
    expect_refused(bytes, table->runs.line * line, table->shapes.count << RUN_SHAPE_SHIFT, "shape");
    expect_refused(bytes, table->shapes.line * line + offsetof(struct table_shape, rules),
                   table->rules.count, "no rule");
    expect_refused(bytes, rule, RULE_KIND_COUNT, "bad rule");
    expect_refused(bytes, rule, RULE_OFFSET | 16 << 16, "bad rule");
    expect_refused(bytes, rule + offsetof(struct unwind_rule, places), place_make(PLACE_IN_REG, 16),
                   "bad rule");
    cr_expect(!table_check(table, g_bytes_get_size(bytes) - line, NULL));
}
