/* PHP's stepper and decoder. The input is a few choices, and then the process's memory. */
#include "tables/runtimes/runtime.h"
#include "tests/unit/language_world.h"

static const struct php_offsets versions[] = {
#define X(api, major, minor, ...) {__VA_ARGS__},
    PHP_VERSIONS(X)
#undef X
};

static void decode(GBytes *record, const struct language_walk *walk)
{
    struct span span;
    span.bytes = g_bytes_get_data(record, &span.size);
    struct copied_code code;
    g_assert(copied_code_open(span, &code));

    g_autoptr(GString) name = g_string_new(NULL), file = g_string_new(NULL);
    struct decoded_function function = {name, file, 0};
    uint32_t line = 0;
    g_assert(runtime_decode(&code, &walk->source.entries[0].position, 1, &function, &line));
    g_assert(name->len <= 2 * PHP_MAX_NAME_BYTES + 2 && strlen(name->str) == name->len);
    g_assert(file->len <= PHP_MAX_NAME_BYTES && strlen(file->str) == file->len);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);
int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    static struct language_walk walk;
    struct cursor input = cursor_over((struct span){bytes, size});
    uint32_t version = cursor_u32(&input), choices = cursor_u32(&input);
    walk.runtime = (struct runtime_descriptor){.kind = RUNTIME_PHP, .flags = RUNTIME_READABLE};
    *RUNTIME_LAYOUT(&walk.runtime, struct php_layout) = (struct php_layout){
        .globals_vaddr = MEMORY_START,
        .loop.size = choices & 1,
        .resume.size = choices & 2,
        .has_registers = choices & 4,
        .offsets = versions[version % G_N_ELEMENTS(versions)],
    };
    walk.is_main_thread = choices & 8;
    walk.may_have_generated_code = choices & 16;
    walk.regs.known = ALL_REGS;
    walk.regs.value[PHP_REG_FRAME] = cursor_u32(&input);
    walk.regs.value[PHP_REG_OP] = cursor_u32(&input);

    g_autoptr(GHashTable) codes = walk.source.codes = language_codes_new();
    walk.source.memory = input.next;
    walk.source.memory_bytes = cursor_left(&input);
    g_assert(language_walk_all(&walk) < STOP_REASON_COUNT && walk.count <= MAX_LANGUAGE_ENTRIES);

    GHashTableIter each;
    g_hash_table_iter_init(&each, codes);
    for (void *record; g_hash_table_iter_next(&each, NULL, &record);)
        decode(record, &walk);
    return 0;
}
