/* PHP's stepper and decoder. The input is a few choices, and then the process's memory. */
#include "tests/fuzz/language_use.h"

static const struct php_offsets versions[] = {
#define X(api, major, minor, ...) {__VA_ARGS__},
    PHP_VERSIONS(X)
#undef X
};

static void check(const struct decoded_function *function, bool is_decoded)
{
    const GString *name = function->name, *file = function->file;
    g_assert(is_decoded);
    g_assert(name->len <= 2 * PHP_MAX_NAME_BYTES + 2 && strlen(name->str) == name->len);
    g_assert(file->len <= PHP_MAX_NAME_BYTES && strlen(file->str) == file->len);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);
int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    struct language_walk *walk = language_use_begin(RUNTIME_PHP);
    struct cursor input = cursor_over((struct span){bytes, size});
    uint32_t version = cursor_u32(&input), choices = cursor_u32(&input);
    *RUNTIME_LAYOUT(&walk->runtime, struct php_layout) = (struct php_layout){
        .globals_vaddr = MEMORY_START,
        .loop.size = choices & 1,
        .resume.size = choices & 2,
        .has_registers = choices & 4,
        .offsets = versions[version % G_N_ELEMENTS(versions)],
    };
    walk->is_main_thread = choices & 8;
    walk->may_have_generated_code = choices & 16;
    walk->regs.known = ALL_REGS;
    walk->regs.value[PHP_REG_FRAME] = cursor_u32(&input);
    walk->regs.value[PHP_REG_OP] = cursor_u32(&input);

    language_use(walk, (struct span){input.next, cursor_left(&input)}, check);
    return 0;
}
