/* V8's stepper on a heap that is made up in the layout of node 22, and then forged. */
#include "tables/runtimes/runtime.h"
#include "tests/unit/language_world.h"

/* After the hooks. */
#include "tests/unit/javascript_world.h"

#include <criterion/criterion.h>

#define SMI(number) ((uint64_t)(number) << 32)
#define OBJECT(type, ...) \
    add_object(type, (uint64_t[]){__VA_ARGS__}, sizeof((uint64_t[]){__VA_ARGS__}))

enum {
    NODE_22 = 2,
    STACK = MEMORY_START + 256,
    CODE_BYTES = 256,
};

static uint8_t memory[1 << 16];
static size_t used_bytes;
static struct language_walk walk;
static struct {
    uint64_t name, source, inlinings, return_pc;
} world;

static void put(uint64_t address, uint64_t word)
{
    memcpy(memory + address - MEMORY_START, &word, sizeof(word));
}

static uint64_t add_object(uint16_t type, const void *fields, size_t size)
{
    uint64_t map = MEMORY_START + used_bytes, object = map + 32;
    put(map + V8_MAP_TYPE, type);
    put(object, map + 1);
    memcpy(memory + used_bytes + 40, fields, size);
    used_bytes += (40 + size + 31) / 32 * 32;
    return object + 1;
}

/* A string and an array of bytes both have their length in the upper half of a word. */
static uint64_t add_bytes(uint16_t type, const void *bytes, size_t size)
{
    g_autofree uint64_t *fields = g_malloc(8 + size);
    fields[0] = SMI(size);
    memcpy(fields + 1, bytes, size);
    return add_object(type, fields, 8 + size);
}

static uint64_t add_string(const char *text)
{
    return add_bytes(WORLD_STRING, text, strlen(text));
}

static uint64_t add_function(uint64_t name, uint64_t script, uint32_t start)
{
    uint64_t scope = OBJECT(WORLD_SCOPE, 0, 0, 0, name, 0, name, SMI(start));
    return OBJECT(WORLD_SHARED, 0, scope, script, SMI(1 + start));
}

static void append_number(GByteArray *table, uint64_t number)
{
    do {
        uint8_t byte = (number & 0x7f) | (number >> 7 ? 0x80 : 0);
        g_byte_array_append(table, &byte, 1);
    } while (number >>= 7);
}

/* `outer`, from @source's start, has inlined at offset 1 `inner`, which starts and is at @offset.
 */
static void make_world(const char *source, uint32_t offset)
{
    memset(memory, 0, sizeof(memory));
    used_bytes = 1024;
    world.source = add_string(source);
    uint64_t script = OBJECT(WORLD_SCRIPT, world.source, add_string("a.js"), 0, 0, 0, 0, 0, SMI(7));
    world.name = OBJECT(WORLD_JOINED_STRING, SMI(5), add_string("in"), add_string("ner"));
    uint64_t outer = add_function(add_string("outer"), script, 0);
    uint64_t literals = OBJECT(WORLD_OTHER, SMI(1), add_function(world.name, script, offset));
    world.inlinings = add_bytes(WORLD_BYTES, (uint64_t[]){2 << 1, 0}, 16);
    uint64_t data = OBJECT(WORLD_OTHER, SMI(9), 0, SMI(1), literals, 0, 0, 0, outer,
                           world.inlinings, SMI(CODE_BYTES));
    g_autoptr(GByteArray) table = g_byte_array_new();
    append_number(table, 1 << 1);
    append_number(table, ((offset + 1ULL) << 1 | 1ULL << 31) << 1);
    append_number(table, 200 << 1);
    append_number(table, 0);
    uint64_t code = OBJECT(WORLD_CODE, data, add_bytes(WORLD_BYTES, table->data, table->len), 0, 0,
                           0, SMI(CODE_BYTES) | (WORLD_BASELINE + 2));
    uint64_t stream[3 + CODE_BYTES / 8] = {code};
    world.return_pc = add_object(WORLD_STREAM, stream, sizeof(stream)) - 1 + 32 + 100;

    put(STACK - V8_FRAME_MARKER, script);
    put(STACK - V8_FRAME_FUNCTION, OBJECT(WORLD_OTHER, outer));
    put(STACK, STACK + 64);
    put(STACK + 8, MEMORY_START);
    put(STACK + 64 - V8_FRAME_MARKER, 2ULL * V8_FRAME_ENTRY);
    put(STACK + 64 + 8, MEMORY_START);
}

/* Such as "inner a.js:2@2 outer a.js:1@1". */
static char *walk_world(enum stop_reason *stop)
{
    g_autoptr(GHashTable) codes = language_codes_new();
    walk = (struct language_walk){
        .source = {.memory = memory, .memory_bytes = sizeof(memory), .codes = codes}};
    v8_world_describe(&walk.runtime, NODE_22);
    language_step_to(&walk, world.return_pc, STACK - 32, STACK, 0);
    *stop = language_walk_all(&walk);

    GString *text = g_string_new(NULL);
    for (uint32_t i = 0; i < MIN(walk.count, 2); i++) {
        const struct language_entry *entry = &walk.source.entries[i];
        GBytes *record = g_hash_table_lookup(codes, GSIZE_TO_POINTER(entry->key));
        g_autoptr(GString) name = g_string_new(NULL), file = g_string_new(NULL);
        struct decoded_function function = {.name = name, .file = file};
        struct copied_code code;
        uint32_t line = 0;
        if (record) {
            struct span span = {g_bytes_get_data(record, NULL), g_bytes_get_size(record)};
            cr_assert(copied_code_open(span, &code));
            cr_assert(runtime_decode(&code, &entry->position, 1, &function, &line));
        }
        g_string_append_printf(text, "%s%s %s:%u@%u", i ? " " : "", name->str, file->str,
                               function.first_line, line);
    }
    return g_string_free(text, false);
}

static void expect(enum stop_reason expected_stop, const char *expected)
{
    enum stop_reason stop;
    g_autofree char *found = walk_world(&stop);
    cr_assert_str_eq(found, expected);
    cr_assert_eq(stop, expected_stop);
}

Test(javascript, a_line_is_one_more_than_the_newlines_before_it)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(16);
    for (int round = 0; round < 300; round++) {
        /* Often at the edge of a block, or of a piece that is counted at once. */
        uint32_t offset = (uint32_t)(g_rand_int_range(random, 1, 100) * (round % 2 ? 128 : 97) +
                                     g_rand_int_range(random, -1, 2));
        g_autofree char *source = g_strnfill(offset + 200, 'x');
        uint32_t line = 1;
        for (uint32_t i = 1; source[i]; i++) {
            source[i] = "\n\n\x8a\x0b\x09x"[g_rand_int_range(random, 0, 1 + round % 6)];
            line += i < offset && source[i] == '\n';
        }
        make_world(source, offset);
        g_autofree char *expected = g_strdup_printf("inner a.js:%u@%u outer a.js:1@1", line, line);
        expect(STOP_COMPLETE, expected);
    }
}

Test(javascript, a_name_that_contains_itself_is_left_out)
{
    make_world("a\nb", 2);
    put(world.name - 1 + V8_STRING_FIRST, world.name);
    expect(STOP_COMPLETE, " :0@0 outer a.js:1@1");
}

Test(javascript, a_name_with_no_end_is_cut_short_by_the_walks_budget)
{
    make_world("a\nb", 2);
    put(world.name - 1 + V8_STRING_SECOND, world.name);
    enum stop_reason stop;
    g_free(walk_world(&stop));
    cr_assert_eq(stop, STOP_COMPLETE);
    cr_assert(walk.count == 1 && (walk.source.entries[0].flags & LANGUAGE_GUESSED));
}

Test(javascript, an_offset_past_the_source_has_no_line)
{
    make_world("a\nb", 2000);
    expect(STOP_COMPLETE, "inner a.js:0@0 outer a.js:1@1");
}

Test(javascript, a_function_that_is_inlined_into_itself_without_end_is_too_deep)
{
    make_world("a\nb", 2);
    put(world.inlinings - 1 + V8_ARRAY_DATA, 2 << 1 | 1ULL << 31);
    expect(STOP_TOO_DEEP, "inner a.js:2@2 inner a.js:2@1");
}

Test(javascript, a_frame_that_is_its_own_caller_ends_the_stack)
{
    make_world("a\nb", 2);
    put(STACK, STACK);
    expect(STOP_LANGUAGE_BAD_FRAME, "inner a.js:2@2 outer a.js:1@1");
}
