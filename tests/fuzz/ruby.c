/* Ruby's stepper and decoder. The input is two choices, and then the process's memory. */
#include "tables/runtimes/ruby/versions.h"
#include "tests/fuzz/language_use.h"

static void check(const struct decoded_function *function, bool is_decoded G_GNUC_UNUSED)
{
    g_assert(function->name->len <= 2 * RUBY_MAX_NAME_BYTES + 1);
    g_assert(function->file->len <= RUBY_MAX_NAME_BYTES);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    struct language_walk *walk = language_use_begin(RUNTIME_RUBY);
    struct cursor input = cursor_over((struct span){bytes, size});
    uint32_t version = cursor_u32(&input), form = cursor_u32(&input);
    *RUNTIME_LAYOUT(&walk->runtime, struct ruby_layout) = (struct ruby_layout){
        .context = {MEMORY_START, 0, form % (THREAD_LOCAL_DESCRIPTOR + 1), 8, -16, 16},
        .symbols_vaddr = MEMORY_START,
        .offsets = ruby_versions[version % G_N_ELEMENTS(ruby_versions)].offsets,
    };
    walk->thread_pointer = MEMORY_START;

    language_use(walk, (struct span){input.next, cursor_left(&input)}, check);
    return 0;
}
