/*
 * CPython's stepper and decoder. The input chooses a version, and then damages a process that has
 * two frames in that version's layout.
 */
#include "tests/fuzz/language_use.h"
#include "tests/unit/python_world.h"

static void check(const struct decoded_function *function, bool is_decoded G_GNUC_UNUSED)
{
    const GString *name = function->name, *file = function->file;
    g_assert(name->len <= 3ULL * PYTHON_MAX_TEXT_BYTES);
    g_assert(g_utf8_validate_len(name->str, name->len, NULL));
    g_assert(g_utf8_validate_len(file->str, file->len, NULL));
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);
int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    struct language_walk *walk = language_use_begin(RUNTIME_PYTHON);
    struct cursor input = cursor_over((struct span){bytes, size});
    uint8_t version = cursor_u8(&input), choices = cursor_u8(&input);
    struct python_layout *layout = python_world_make(walk, version % G_N_ELEMENTS(python_versions));
    layout->loop_vaddr = choices & 1 ? 0 : UINT32_MAX;
    walk->hint = choices & 2 ? AT(THREAD) : 0;
    walk->neighbours_hint = choices & 4 ? AT(version % SLOTS) : 0;

    bool is_damaged = cursor_left(&input);
    while (cursor_left(&input)) {
        size_t at = cursor_u8(&input) % 16U * SLOT_BYTES + cursor_u8(&input) % 64U * 8;
        uint64_t word = cursor_u8(&input);
        word = word < SLOTS ? AT(word) : cursor_uint(&input, word % 8 + 1);
        memcpy(memory + at, &word, sizeof(word));
    }

    enum stop_reason stop = language_use(walk, (struct span){memory, sizeof(memory)}, check);
    g_assert(is_damaged || (stop == STOP_COMPLETE && walk->count >= 3));
    return 0;
}
