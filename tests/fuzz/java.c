/*
 * HotSpot's stepper and decoder, on a small JVM that the input damages. Its thread is in a compiled
 * method with another inlined, which an interpreted method called from the call stub.
 */
#include "tests/fuzz/language_use.h"

#define SLOT_BYTES 512
#define AT(slot) (MEMORY_START + (uint64_t)(slot)*SLOT_BYTES)
#define SEGMENT_SHIFT 9
#define CODE_OFFSET 128

/* The first three are the code cache, a segment each. */
enum slot {
    INTERPRETER,
    STUBS,
    NMETHOD,
    TABLES,
    GLOBALS,
    METHOD,
    POOL,
    SYMBOL,
    STACK,
    SLOTS
};

static uint8_t memory[SLOTS * SLOT_BYTES];

/* clang-format off */
static const struct java_layout layout = {
    .code_heaps = AT(GLOBALS), .interpreter = AT(GLOBALS) + 8, .call_stub_return = AT(GLOBALS) + 16,
    .collected_heap = AT(GLOBALS), .threads = AT(GLOBALS) + 24, .major = 8, .bcp_depth = 64,
    .sender_reg = 13,
    .heap_memory = 32, .heap_segment_map = 48, .heap_segment_shift = 64, .space_high = 8,
    .block_bytes = 16, .block_used = 8, .queue_buffer = 72,
    .blob_header_size = 4, .blob_frame_words = 8, .blob_frame_complete = 12, .blob_bytes = 24,
    .nmethod_method = 24, .nmethod_id = 32, .nmethod_original_pc = 36, .nmethod_bytes = 80,
    .code = {JAVA_NO_FIELD, 16}, .places = {40, JAVA_NO_FIELD}, .places_end = {40, 48},
    .scopes = {40, 48}, .metadata = {40, 52}, .deopt_handlers = {{56, JAVA_NO_FIELD}, {64, 20}},
    .method_constant = 8, .constant_pool = 8, .constant_words = 16, .constant_flags = 20,
    .constant_code_size = 24, .constant_name = 26, .constant_bytes = 32,
    .pool_holder = 8, .pool_bytes = 32, .class_pool = 8, .class_name = 40, .source_index = 16, .symbol_body = 2,
    .thread_next = 80, .thread_stack_base = 88, .thread_stack_size = 96, .thread_anchor = 104,
};
/* clang-format on */

static void put(enum slot slot, size_t offset, uint64_t word)
{
    memcpy(memory + (size_t)slot * SLOT_BYTES + offset, &word, sizeof(word));
}

static void put_words(enum slot slot, size_t offset, const uint64_t *words, size_t size)
{
    memcpy(memory + (size_t)slot * SLOT_BYTES + offset, words, size);
}
#define PUT(slot, offset, ...) \
    put_words(slot, offset, (uint64_t[]){__VA_ARGS__}, sizeof((uint64_t[]){__VA_ARGS__}))
#define HALVES(low, high) ((uint64_t)(high) << 32 | (uint32_t)(low))

#define LEAF_PC (AT(NMETHOD) + 16 + CODE_OFFSET + 40)
#define INTERPRETER_PC (AT(INTERPRETER) + 200)
#define CALL_STUB_PC (AT(STUBS) + 200)
#define NATIVE_PC 0x900000

static void put_jvm(void)
{
    PUT(GLOBALS, 0, AT(GLOBALS), AT(GLOBALS), CALL_STUB_PC, AT(GLOBALS), AT(0), AT(TABLES),
        AT(GLOBALS) + 256, 0, SEGMENT_SHIFT, INTERPRETER_PC, 0, AT(SLOTS), SLOT_BYTES,
        AT(STACK) + 32, LEAF_PC);
    for (enum slot blob = INTERPRETER; blob <= STUBS; blob++)
        PUT(blob, 8, true, HALVES(SLOT_BYTES - 16, 24));
    PUT(NMETHOD, 8, true, HALVES(SLOT_BYTES - 16, 80), HALVES(4, 8), CODE_OFFSET, AT(METHOD), 1,
        AT(TABLES), HALVES(48, 80));
    /* Three places; two scopes, at 1 and 4; and the one method. */
    PUT(TABLES, 0, UINT32_MAX, 0, HALVES(40, 4), 0, INT32_MAX, 0, 0x0003010102010000, 0, 0, 0,
        AT(METHOD));
    PUT(METHOD, 0, 0, AT(METHOD) + 16, 0, AT(POOL), HALVES(7, JAVA_HAS_LINES), 1 << 16 | 8, 0,
        0x0b0602ff07);
    PUT(POOL, 0, 0, AT(POOL), 1, 0, 0, AT(SYMBOL));
    put(SYMBOL, 0, 0x656d616e0004);
    PUT(STACK, 48, AT(STACK) + 160, INTERPRETER_PC);
    PUT(STACK, 96, AT(METHOD) + 16 + 32 + 1, 0, 0, 0, 0, AT(METHOD), 0, AT(STACK) + 176,
        AT(STACK) + 256, CALL_STUB_PC);
    PUT(STACK, 256, 0, NATIVE_PC);
}

static void check(const struct decoded_function *function, bool is_decoded)
{
    g_assert(is_decoded == (function->name->len > 0));
    g_assert(function->name->len <= 6ULL * JAVA_MAX_TEXT_BYTES + 1);
    g_assert(g_utf8_validate_len(function->name->str, function->name->len, NULL));
    g_assert(g_utf8_validate_len(function->file->str, function->file->len, NULL));
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    struct language_walk *walk = language_use_begin(RUNTIME_JAVA);
    struct cursor input = cursor_over((struct span){bytes, size});
    *RUNTIME_LAYOUT(&walk->runtime, struct java_layout) = layout;
    walk->runtime.segments[0] = (struct runtime_segment){{0, 8}, NATIVE_PC};
    uint8_t choices = cursor_u8(&input);
    language_step_to(walk, choices == 1 ? 0 : LEAF_PC, AT(STACK) + (choices == 1 ? 0 : 32), 0, 0);
    walk->regs.interrupted = choices == 2;
    walk->regs.known = ALL_REGS;

    memset(memory, 0, sizeof(memory));
    put_jvm();
    bool is_damaged = cursor_left(&input);
    while (cursor_left(&input)) {
        uint8_t slot = cursor_u8(&input) % (SLOTS + 2), index = cursor_u8(&input);
        uint64_t word = cursor_u8(&input);
        word =
            word < SLOTS ? AT(word) + 2ULL * cursor_u8(&input) : cursor_uint(&input, word % 8 + 1);
        if (slot < SLOTS)
            put(slot, index % 64U * 8ULL, word);
        else
            *(slot == SLOTS ? &walk->regs.runtime_pc : &walk->regs.value[index % REG_COUNT]) = word;
    }

    enum stop_reason stop = language_use(walk, (struct span){memory, sizeof(memory)}, check);
    g_assert(is_damaged ||
             (stop == STOP_COMPLETE && walk->count == 3 && walk->regs.runtime_pc == NATIVE_PC));
    return 0;
}
