#include "tables/runtimes/interface.h"
#include "tables/runtimes/ruby/layout.h"

#include <criterion/criterion.h>

#define CODE 0x1000

/* Six words of code: two on line 3, two on line 5, and a return on line 6. */
static const struct ruby_line_entry entries[] = {{3, 0, 0}, {5, 0, 0}, {6, 0, 0x10}};
static const uint64_t counts = 1 | 1 << 7 | 2 << 14 | 2 << 21 | 3 << 28 | 3ULL << 35;

static struct decoded_function function;

static uint32_t decode(struct span owner, uint32_t words_done, uint32_t flags)
{
    struct copied_code code = {
        .numbers = {[RUBY_NUMBER_CODE] = CODE, [RUBY_NUMBER_CODE_WORDS] = 6},
        .parts = {owner,
                  SPAN("run"),
                  SPAN("a.rb"),
                  {(const uint8_t *)&counts, sizeof(counts)},
                  {(const uint8_t *)entries, sizeof(entries)}},
    };
    uint32_t position = (CODE + 8 * words_done) | flags, line = 0;
    function = (struct decoded_function){.name = g_string_new(NULL), .file = g_string_new(NULL)};
    cr_assert(ruby_decode(&code, &position, 1, &function, &line));
    return line;
}

Test(ruby, a_caller_is_on_the_line_before_its_pc)
{
    cr_assert_eq(decode(SPAN(""), 2, RUBY_POSITION_KNOWN), 3);
    cr_assert_eq(decode(SPAN(""), 7, RUBY_POSITION_KNOWN), 0);
}

Test(ruby, a_leaf_has_no_line_where_it_may_have_jumped)
{
    uint32_t leaf = RUBY_POSITION_KNOWN | RUBY_POSITION_INNERMOST;
    cr_assert_eq(decode(SPAN(""), 1, leaf), 3);
    cr_assert_eq(decode(SPAN(""), 2, leaf), 0);
    cr_assert_eq(decode(SPAN(""), 4, leaf), 5);
    cr_assert_eq(decode(SPAN(""), 1, 0), 0);
}

Test(ruby, only_a_constant_qualifies_a_method)
{
    decode(SPAN("Outer::Inner2"), 0, 0);
    cr_assert_str_eq(function.name->str, "Outer::Inner2#run");
    decode(SPAN("#<Class:0x00007f00>::Inner"), 0, 0);
    cr_assert_str_eq(function.name->str, "run");
}
