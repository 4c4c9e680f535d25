/* What a resolver that has been taken over might send its parent. */
#include "symbols/answers.h"

#define QUERY_COUNT 8

static void check_answer(size_t index, const struct symbol_frame *frames, size_t count, void *seen)
{
    g_assert(index < QUERY_COUNT && !((bool *)seen)[index]);
    g_assert(count >= 1 && count <= DWARF_MAX_FRAMES);
    ((bool *)seen)[index] = true;
    volatile size_t length = 0;
    for (size_t i = 0; i < count; i++)
        length += strlen(frames[i].name) + strlen(frames[i].system_name) + strlen(frames[i].file);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    bool seen[QUERY_COUNT] = {false};
    autoptr(answer_reader) reader = answer_reader_new(QUERY_COUNT);
    answer_reader_read(reader, cursor_over((struct span){data, size}), check_answer, seen, NULL);
    return 0;
}
