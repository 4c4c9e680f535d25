/*
 * V8's stepper and decoder. The input is a version, the registers of a leaf, and then the process's
 * memory. The second walk has the memos of the first.
 */
#include "tables/runtimes/javascript/versions.h"
#include "tests/fuzz/language_use.h"
#include "tests/unit/javascript_world.h"

static void check(const struct decoded_function *function, bool is_decoded G_GNUC_UNUSED)
{
    /* A part ends with the piece that fills it, and a byte becomes at most three. */
    g_assert(function->name->len <= 3 * 2 * V8_MAX_PIECE_BYTES);
    g_assert(function->file->len <= 3 * 2 * V8_MAX_PIECE_BYTES);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    struct language_walk *walk = language_use_begin(RUNTIME_JAVASCRIPT);
    struct cursor input = cursor_over((struct span){bytes, size});
    v8_world_describe(&walk->runtime, cursor_u8(&input) % G_N_ELEMENTS(v8_versions));
    struct frame_regs regs = {.known = ALL_REGS, .interrupted = cursor_u8(&input) & 1};
    walk->first_file_offset = cursor_u8(&input);
    cursor_span(&input, 1);
    regs.runtime_pc = cursor_u32(&input);
    regs.value[REG_SP] = cursor_u32(&input);
    regs.value[REG_FP] = cursor_u32(&input);
    for (int i = 0; i < 2; i++) {
        walk->regs = regs;
        language_use(walk, (struct span){input.next, cursor_left(&input)}, check);
    }
    return 0;
}
