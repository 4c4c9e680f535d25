/* Any rules, code, registers and stack: a walk ends in time, and its cache changes nothing. */
#include "tests/unit/walk_world.h"

#include <stdlib.h>

static struct walk walk;

static void take(void *to, size_t size, const uint8_t **data, size_t *left)
{
    size_t taken = size < *left ? size : *left;
    memset(to, 0, size);
    memcpy(to, *data, taken);
    *data += taken;
    *left -= taken;
}

/* Most words become addresses in the code or in the stack. */
static uint64_t likely_word(uint64_t word)
{
    if (word >> 62 == 0)
        return NATIVE_START + word % sizeof(walk.source.code);
    return word >> 62 == 1 ? STACK_START + word % STACK_WORDS * 8 : word;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct walk_source *source = &walk.source;
    struct frame_regs *regs = &walk.first_regs;
    take(regs, sizeof(*regs), &data, &size);
    take(source->rules, sizeof(source->rules), &data, &size);
    take(&source->stack, sizeof(source->stack), &data, &size);
    take(source->code, sizeof(source->code), &data, &size);
    for (size_t i = 0; i < STACK_WORDS; i++)
        source->stack.words[i] = likely_word(source->stack.words[i]);
    for (size_t i = 0; i < REG_COUNT; i++)
        regs->value[i] = likely_word(regs->value[i]);
    for (size_t i = 0; i < FUNCTION_COUNT; i++)
        source->rules[i].kind %= RULE_KIND_COUNT;
    regs->runtime_pc = likely_word(regs->runtime_pc);
    regs->value[REG_SP] = STACK_START + regs->value[REG_SP] % STACK_WORDS * 8;
    regs->known = ALL_REGS;
    regs->interrupted = true;
    regs->doubts = 0;
    memset((void *)&source->cache, 0, sizeof(source->cache));

    static uint64_t cold_frames[MAX_USER_FRAMES];
    enum stop_reason cold_stop = walk_all(&walk, false);
    uint32_t cold_depth = walk.depth;
    memcpy(cold_frames, source->frames, sizeof(cold_frames));
    if (cold_stop >= STOP_REASON_COUNT || cold_depth > MAX_USER_FRAMES ||
        walk_all(&walk, false) != cold_stop || walk.depth != cold_depth ||
        memcmp(cold_frames, source->frames, cold_depth * sizeof(uint64_t)) != 0)
        abort();
    return 0;
}
