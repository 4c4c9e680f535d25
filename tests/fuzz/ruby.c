/* Ruby's stepper and decoder. The input is two choices, and then the process's memory. */
#include "tables/runtimes/ruby/versions.h"
#include "tables/runtimes/runtime.h"
#include "tests/unit/language_world.h"

static void decode(GBytes *record, const struct language_walk *walk)
{
    struct span span;
    span.bytes = g_bytes_get_data(record, &span.size);
    struct copied_code code;
    g_assert(copied_code_open(span, &code));

    uint32_t positions[4], lines[G_N_ELEMENTS(positions)] = {0};
    for (size_t i = 0; i < G_N_ELEMENTS(positions); i++)
        positions[i] = i < walk->count ? walk->source.entries[i].position : 0;
    g_autoptr(GString) name = g_string_new(NULL), file = g_string_new(NULL);
    struct decoded_function function = {name, file, 0};
    runtime_decode(&code, positions, G_N_ELEMENTS(positions), &function, lines);
    g_assert(name->len <= 2 * RUBY_MAX_NAME_BYTES + 1 && file->len <= RUBY_MAX_NAME_BYTES);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    static struct language_walk walk;
    struct cursor input = cursor_over((struct span){bytes, size});
    uint32_t version = cursor_u32(&input), form = cursor_u32(&input);
    walk.runtime = (struct runtime_descriptor){.kind = RUNTIME_RUBY, .flags = RUNTIME_READABLE};
    *RUNTIME_LAYOUT(&walk.runtime, struct ruby_layout) = (struct ruby_layout){
        .context = {MEMORY_START, 0, form % (THREAD_LOCAL_DESCRIPTOR + 1), 8, -16, 16},
        .symbols_vaddr = MEMORY_START,
        .offsets = ruby_versions[version % G_N_ELEMENTS(ruby_versions)].offsets,
    };
    walk.thread_pointer = MEMORY_START;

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
