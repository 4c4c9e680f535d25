#include "tests/unit/language_world.h"
#include "tests/unit/walk_world.h"

#include "tables/runtimes/hand_over.h"

#include <criterion/criterion.h>
#include <glib.h>

#define WORD_AT(index) (STACK_START + 8 * (index))
/* Each function has a call that ends in its middle. */
#define RETURN_INTO(function) (NATIVE_START + FUNCTION_BYTES * (function) + 8)
#define FRAME_OF(function) frame_native(1, FUNCTION_BYTES *(function) + 7)
#define AT_CFA(words) place_make(PLACE_AT_CFA, words)

static struct walk walk;

/* A frame of @words, with the frame pointer and the return address at its top. */
static struct unwind_rule framed(int words)
{
    return (struct unwind_rule){.kind = RULE_OFFSET,
                                .cfa_reg = REG_SP,
                                .cfa_offset = 8 * words,
                                .places = {[SLOT_RA] = AT_CFA(-1), [SLOT_FP] = AT_CFA(-2)}};
}

/* Function 1, called by 2, called by 3, which is outermost. */
static void build_chain(void)
{
    const char *call = ARCH_LINK_REG < 0 ? "\x90\x90\xff\xd0" : "\x00\x00\x3f\xd6";
    for (size_t function = 0; function < 2 * FUNCTION_COUNT; function++)
        memcpy(walk.source.code + function * FUNCTION_BYTES + 4, call, 4);
    walk.source.rules[1] = framed(2);
    walk.source.rules[2] = framed(4);
    walk.source.rules[3].kind = RULE_OUTERMOST;
    walk.source.stack.words[1] = RETURN_INTO(2);
    walk.source.stack.words[5] = RETURN_INTO(3);
    walk.first_regs = (struct frame_regs){
        .runtime_pc = RETURN_INTO(1) - 1, .known = ALL_REGS, .interrupted = true};
    walk.first_regs.value[REG_SP] = WORD_AT(0);
}

TestSuite(walk, .init = build_chain);

#define expect_walk(reason, ...)                                            \
    do {                                                                    \
        const uint64_t expected[] = {__VA_ARGS__};                          \
        cr_assert_eq(walk_all(&walk, false), reason, "stop %u", walk.stop); \
        cr_assert_eq(walk.depth, G_N_ELEMENTS(expected));                   \
        cr_assert_arr_eq(walk.source.frames, expected, sizeof(expected));   \
    } while (0)

Test(walk, a_second_walk_needs_no_table)
{
    expect_walk(STOP_COMPLETE, FRAME_OF(1), FRAME_OF(2), FRAME_OF(3));
    walk.source.lookups = 0;
    expect_walk(STOP_COMPLETE, FRAME_OF(1), FRAME_OF(2), FRAME_OF(3));
    cr_expect_eq(walk.source.lookups, 0);
}

Test(walk, a_rule_gets_a_register_that_a_callee_saved)
{
    walk.source.rules[1].places[SLOT_OTHERS] = AT_CFA(-2);
    walk.source.stack.words[0] = WORD_AT(2);
    walk.source.rules[2].cfa_reg = arch_slot_reg(SLOT_OTHERS);
    expect_walk(STOP_COMPLETE, FRAME_OF(1), FRAME_OF(2), FRAME_OF(3));
    walk.source.rules[1].places[SLOT_OTHERS] = PLACE_LOST;
    expect_walk(STOP_REGISTER_LOST, FRAME_OF(1), FRAME_OF(2));
}

Test(walk, a_register_that_no_callee_saved_needs_no_second_start)
{
    walk.source.rules[2].cfa_reg = arch_slot_reg(SLOT_OTHERS);
    walk.first_regs.value[arch_slot_reg(SLOT_OTHERS)] = WORD_AT(2);
    expect_walk(STOP_COMPLETE, FRAME_OF(1), FRAME_OF(2), FRAME_OF(3));
    cr_expect_not(walk.all_regs);
}

Test(walk, a_rule_that_trusts_a_callee_with_a_scratch_register_is_a_guess)
{
    walk.source.rules[2].cfa_reg = 0;
    walk.first_regs.value[0] = WORD_AT(2);
    expect_walk(STOP_COMPLETE, FRAME_OF(1), FRAME_OF(2), FRAME_OF(3) | FRAME_GUESSED);
}

Test(walk, a_place_by_the_frame_pointer_ends_when_that_is_popped)
{
    walk.source.rules[1].places[SLOT_FP] = place_make(PLACE_AT_FP, 0);
    walk.first_regs.value[REG_FP] = WORD_AT(2);
    walk.source.rules[2].cfa_reg = REG_FP;
    expect_walk(STOP_COMPLETE, FRAME_OF(1), FRAME_OF(2), FRAME_OF(3));
}

Test(walk, a_cfa_is_read_through_memory)
{
    walk.source.rules[2].kind = RULE_DEREF;
    walk.source.rules[2].cfa_offset = 8;
    walk.source.rules[2].cfa_addend = 16;
    walk.source.stack.words[3] = WORD_AT(4);
    expect_walk(STOP_COMPLETE, FRAME_OF(1), FRAME_OF(2), FRAME_OF(3));
    walk.source.stack.words[3] = WORD_AT(-4);
    expect_walk(STOP_BAD_FRAME, FRAME_OF(1), FRAME_OF(2));
}

/* Function 2 keeps its CFA in word 3, and says that it switches stacks. */
static void switch_to(uint64_t cfa)
{
    walk.source.rules[2] = framed(1);
    walk.source.rules[2].kind = RULE_DEREF;
    walk.source.rules[2].flags = RULE_SWITCHES;
    walk.source.stack.words[3] = cfa;
}

Test(walk, a_declared_switch_may_lead_down_but_only_to_a_return_address)
{
    uint64_t *words = walk.source.stack.words;
    switch_to(WORD_AT(6));
    memcpy(words + 40, words, 4 * sizeof(*words));
    walk.first_regs.value[REG_SP] = WORD_AT(40);
    expect_walk(STOP_COMPLETE, FRAME_OF(1), FRAME_OF(2), FRAME_OF(3));
    words[5] += 4;
    expect_walk(STOP_BAD_FRAME, FRAME_OF(1), FRAME_OF(2));
    words[5] -= 4;
    walk.source.rules[2].flags = 0;
    expect_walk(STOP_BAD_FRAME, FRAME_OF(1), FRAME_OF(2));
}

Test(walk, switches_in_any_order_are_followed_and_any_loop_of_them_ends)
{
    enum {
        STACKS = STACK_WORDS / 4 - 1
    };
    g_autoptr(GRand) random = g_rand_new_with_seed(3);
    uint64_t *words = walk.source.stack.words;
    switch_to(0);
    for (int round = 0; round < 300; round++) {
        /* Frames of function 2, each at a stack pointer of 4n + 2 words. */
        int order[STACKS] = {0}, count = g_rand_int_range(random, 3, STACKS + 1);
        for (int i = 1; i < count; i++) {
            int other = g_rand_int_range(random, 1, i + 1);
            order[i] = order[other];
            order[other] = i;
        }
        for (int i = 1; i < count; i++) {
            words[4 * order[i - 1] + 3] = WORD_AT(4 * order[i] + 2);
            words[4 * order[i] + 1] = RETURN_INTO(i + 1 < count ? 2 : 3);
        }
        cr_assert_eq(walk_all(&walk, false), STOP_COMPLETE);
        cr_assert_eq(walk.depth, 1U + count);

        int again = order[g_rand_int_range(random, 0, count - 2)];
        words[4 * order[count - 2] + 3] = WORD_AT(4 * again + 2);
        cr_assert_eq(walk_all(&walk, false), STOP_BAD_FRAME);
        cr_assert_leq(walk.depth, 4U * count);
    }
}

Test(walk, a_diverted_return_is_found_by_its_stack_pointer)
{
    walk.trampoline_pc = walk.source.stack.words[5] = 0x9000;
    walk.source.diverted = (struct diverted_return){WORD_AT(6), RETURN_INTO(3)};
    expect_walk(STOP_COMPLETE, FRAME_OF(1), FRAME_OF(2), FRAME_OF(3));
    walk.source.diverted.caller_sp = WORD_AT(8);
    expect_walk(STOP_NOT_CODE, FRAME_OF(1), FRAME_OF(2));
}

Test(walk, a_zero_return_address_is_outermost_only_at_the_top_of_a_stack_that_is_not_the_first)
{
    walk.source.stack.words[5] = 0;
    expect_walk(STOP_COMPLETE, FRAME_OF(1), FRAME_OF(2));
    walk.entry_sp = WORD_AT(STACK_WORDS);
    expect_walk(STOP_NOT_CODE, FRAME_OF(1), FRAME_OF(2));
    walk.entry_sp = 0;
    walk.source.stack.words[20] = RETURN_INTO(3);
    expect_walk(STOP_NOT_CODE, FRAME_OF(1), FRAME_OF(2));
    walk.source.stack.words[20] = walk.source.stack.words[1] = 0;
    expect_walk(STOP_NOT_CODE, FRAME_OF(1));
}

Test(walk, the_address_that_a_signal_interrupted_is_not_adjusted)
{
    uint64_t *saved = walk.source.stack.words + 2 + SIGNAL_REGS_OFFSET / 8;
    walk.source.rules[2].kind = RULE_SIGNAL;
    saved[SIGNAL_PC_WORD] = NATIVE_START + 3 * FUNCTION_BYTES;
    expect_walk(STOP_COMPLETE, FRAME_OF(1), FRAME_OF(2) + 1, frame_native(1, 3 * FUNCTION_BYTES));
}

Test(walk, a_guess_is_marked_and_must_follow_a_call)
{
    walk.source.rules[2].flags = RULE_GUESSED;
    expect_walk(STOP_COMPLETE, FRAME_OF(1), FRAME_OF(2), FRAME_OF(3) | FRAME_GUESSED);
    walk.source.stack.words[5] += 4;
    expect_walk(STOP_NO_CFI, FRAME_OF(1), FRAME_OF(2));
    walk.source.stack.words[5] = 12345678;
    expect_walk(STOP_NO_CFI, FRAME_OF(1), FRAME_OF(2));
}

Test(walk, a_guess_whose_code_is_not_in_memory_waits_with_its_doubt)
{
    walk.source.rules[1].flags = RULE_GUESSED;
    walk.source.code_is_absent = true;
    expect_walk(STOP_NO_TABLE, FRAME_OF(1));
    cr_expect_eq(walk.step.regs.runtime_pc, RETURN_INTO(2));
    cr_expect_eq(walk.step.regs.doubts, DOUBT_GUESSED);
}

Test(walk, a_leafs_caller_whose_code_is_not_in_memory_waits_for_its_check)
{
    walk.source.code_is_absent = true;
    expect_walk(STOP_NO_TABLE, FRAME_OF(1));
    cr_expect_eq(walk.step.regs.runtime_pc, RETURN_INTO(2));
}

Test(walk, code_without_a_rule_is_left_by_its_frame_pointer)
{
    walk.source.rules[2].kind = RULE_NONE;
    walk.source.stack.words[0] = WORD_AT(4);
    expect_walk(STOP_COMPLETE, FRAME_OF(1), FRAME_OF(2), FRAME_OF(3) | FRAME_GUESSED);
    walk.source.stack.words[0] = WORD_AT(0);
    expect_walk(STOP_NO_CFI, FRAME_OF(1), FRAME_OF(2));
}

/* Makes the call in @caller a direct one, to @distance bytes from its end. */
static void call_directly(int caller, int32_t distance)
{
    uint8_t *end = walk.source.code + RETURN_INTO(caller) - NATIVE_START;
    uint32_t last_word =
        ARCH_LINK_REG < 0 ? (uint32_t)distance : 0x94000000 | ((distance / 4 + 1) & 0x3ffffff);
    end[-5] = 0xe8;
    memcpy(end - 4, &last_word, 4);
}

Test(walk, a_saved_frame_pointer_stops_a_guess_only_if_its_call_may_be_the_current_one)
{
    walk.source.rules[2].kind = RULE_NONE;
    uint64_t *words = walk.source.stack.words;
    words[0] = words[2] = WORD_AT(4);
    words[3] = RETURN_INTO(5);
    call_directly(5, 1 << 20);
    expect_walk(STOP_COMPLETE, FRAME_OF(1), FRAME_OF(2), FRAME_OF(3) | FRAME_GUESSED);
    call_directly(5, NATIVE_START + 2 * FUNCTION_BYTES - RETURN_INTO(5));
    expect_walk(STOP_NO_CFI, FRAME_OF(1), FRAME_OF(2));
}

Test(walk, a_direct_call_leads_to_generated_code_unless_its_callee_has_called_that)
{
    uint64_t *words = walk.source.stack.words;
    uint64_t generated = frame_make(FRAME_JIT, GENERATED_START + 7);
    words[0] = WORD_AT(4);
    words[1] = GENERATED_START + 8;
    call_directly(3, NATIVE_START + 5 * FUNCTION_BYTES - RETURN_INTO(3));
    expect_walk(STOP_COMPLETE, FRAME_OF(1), generated, FRAME_OF(3));
    words[3] = RETURN_INTO(4);
    expect_walk(STOP_COMPLETE, FRAME_OF(1), generated, FRAME_OF(3) | FRAME_GUESSED);
    words[3] = RETURN_INTO(5);
    expect_walk(STOP_JIT_NO_FRAME_POINTER, FRAME_OF(1), generated);
}

Test(walk, a_record_that_generated_code_shares_with_its_caller_is_popped_once)
{
    uint64_t *words = walk.source.stack.words;
    walk.source.rules[2] = framed(0);
    walk.source.rules[2].kind = RULE_DEREF;
    walk.source.rules[2].cfa_reg = REG_FP;
    walk.source.rules[2].cfa_addend = 16;
    walk.first_regs.runtime_pc = GENERATED_START + 8;
    walk.first_regs.interrupted = false;
    walk.first_regs.value[REG_FP] = WORD_AT(0);
    uint64_t generated = frame_make(FRAME_JIT, GENERATED_START + 7);
    words[0] = words[2] = WORD_AT(4);
    expect_walk(STOP_COMPLETE, generated, FRAME_OF(2), FRAME_OF(3) | FRAME_GUESSED);
    words[0] = WORD_AT(2);
    expect_walk(STOP_COMPLETE, generated, FRAME_OF(2), FRAME_OF(3));
}

Test(walk, handlers_records_in_a_generated_frame_are_no_hidden_frames)
{
    uint64_t *words = walk.source.stack.words;
    uint64_t generated = frame_make(FRAME_JIT, GENERATED_START + 7);
    words[0] = words[2] = words[4] = WORD_AT(8);
    words[1] = GENERATED_START + 8;
    words[3] = words[5] = GENERATED_START + 2 * FUNCTION_BYTES;
    words[9] = RETURN_INTO(3);
    expect_walk(STOP_COMPLETE, FRAME_OF(1), generated, FRAME_OF(3));
    words[3] = words[5] = GENERATED_START + 2 * FUNCTION_BYTES + 8;
    expect_walk(STOP_JIT_NO_FRAME_POINTER, FRAME_OF(1), generated);
}

#ifdef UNSPOOL_ARCH_x86_64
static uint8_t *emit(uint8_t *at, uint64_t bytes, size_t size)
{
    return (uint8_t *)memcpy(at, &bytes, size) + size;
}

/* A push or a pop of the register that instructions know as @number. */
static uint8_t *emit_register(uint8_t *at, unsigned opcode, int number)
{
    return number < 8 ? emit(at, opcode + number, 1)
                      : emit(at, (opcode + number - 8) << 8 | 0x41, 2);
}

static uint8_t *emit_sp_change(uint8_t *at, uint64_t operation, uint64_t bytes)
{
    return bytes < 128 ? emit(at, bytes << 24 | operation << 16 | 0x8348, 4)
                       : emit(at, bytes << 24 | operation << 16 | 0x8148, 7);
}

Test(walk, generated_code_without_a_frame_pointer_is_sized_by_its_epilogue_or_its_prologue)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(4);
    uint8_t *code = walk.source.code + CODE_BYTES;
    uint64_t *words = walk.source.stack.words;
    /* Function 2 is found only by the right frame pointer. */
    walk.source.rules[2] = framed(2);
    walk.source.rules[2].cfa_reg = REG_FP;
    for (int round = 0; round < 2000; round++) {
        int saved[] = {3, 12, 13, 14, 15}, count = g_rand_int_range(random, 1, 6);
        int fp_index = g_rand_int_range(random, 0, count);
        saved[fp_index] = 5;
        int locals = 2 * g_rand_int_range(random, 1, 30) + (count % 2 == 0);
        bool returns = g_rand_boolean(random);
        int arguments = returns ? 2 * g_rand_int_range(random, 0, 3) : 0;

        memset(code, 0x90, CODE_BYTES);
        uint8_t *at = code + g_rand_int_range(random, 8, 24);
        for (int i = 0; i < count; i++)
            at = emit_register(at, 0x50, saved[i]);
        at = emit_sp_change(at, 0xec, 8UL * locals) + g_rand_int_range(random, 0, 70);
        /* Two moves that end in the bytes which the search looks for, and a call. */
        at = emit(at, 0xd0ffc38948ec8949, 8);
        uint64_t return_pc = GENERATED_START + (at - code);
        at = arguments ? emit_sp_change(at, 0xc4, 8UL * arguments) : at;
        at = emit(at, 0xc38948, 3) + g_rand_int_range(random, 0, 70);
        if (returns) {
            at = emit_sp_change(at, 0xc4, 8UL * locals);
            for (int i = count; i-- > 0;)
                at = emit_register(at, 0x58, saved[i]);
            emit(at, g_rand_boolean(random) ? 0xc3 : 0xc377f8c5, 4);
        }

        int top = 2 + arguments + locals + count;
        memset(words, 0, sizeof(walk.source.stack.words));
        words[1] = return_pc;
        words[top - 1 - fp_index] = WORD_AT(top + 3);
        words[top] = RETURN_INTO(2);
        words[top + 4] = RETURN_INTO(3);
        uint64_t generated = frame_make(FRAME_JIT, return_pc - 1);
        expect_walk(STOP_COMPLETE, FRAME_OF(1), generated, FRAME_OF(2) | FRAME_GUESSED,
                    FRAME_OF(3));
        words[top + 4] = 1;
        expect_walk(STOP_JIT_NO_FRAME_POINTER, FRAME_OF(1), generated);
    }
}
#endif

#ifdef UNSPOOL_ARCH_aarch64
Test(walk, the_size_of_a_new_frame_record_is_a_guess)
{
    memcpy(walk.source.code + CODE_BYTES, &(uint32_t){0x910003fd}, 4); /* mov x29, sp */
    walk.first_regs.runtime_pc = GENERATED_START;
    walk.first_regs.value[REG_LR] = RETURN_INTO(2);
    expect_walk(STOP_COMPLETE, frame_make(FRAME_JIT, GENERATED_START), FRAME_OF(2) | FRAME_GUESSED,
                FRAME_OF(3));
}
#endif

Test(walk, a_trampoline_that_only_saves_the_frame_pointer_may_follow_a_direct_call)
{
    bool is_x86 = ARCH_LINK_REG < 0;
    uint64_t pop_and_return = is_x86 ? 0xc35d : 0xd65f03c0a8c17bfd;
    memcpy(walk.source.code + CODE_BYTES, &pop_and_return, 8);
    memcpy(walk.source.code + (RETURN_INTO(2) - NATIVE_START - 5),
           is_x86 ? "\xe8\0\0\0\0" : "\0\0\0\0\x94", 5);
    walk.first_regs.runtime_pc = GENERATED_START;
    walk.first_regs.value[REG_FP] = WORD_AT(0);
    expect_walk(STOP_COMPLETE, frame_make(FRAME_JIT, GENERATED_START), FRAME_OF(2), FRAME_OF(3));
}

Test(walk, a_leafs_return_address_must_follow_a_call)
{
    walk.source.stack.words[1] += 4;
    expect_walk(STOP_BAD_FRAME, FRAME_OF(1));
}

Test(walk, only_the_parent_of_a_clone_has_callers)
{
    walk.source.rules[1].flags = RULE_CLONES;
    expect_walk(STOP_COMPLETE, FRAME_OF(1));
    walk.first_regs.value[0] = 4321;
    expect_walk(STOP_COMPLETE, FRAME_OF(1), FRAME_OF(2), FRAME_OF(3));
}

Test(walk, a_popped_register_needs_no_bytes_below_the_stack_pointer)
{
    walk.source.rules[1].places[SLOT_FP] = AT_CFA(-3);
    walk.first_regs.value[REG_FP] = WORD_AT(2);
    walk.source.rules[2].cfa_reg = REG_FP;
    expect_walk(STOP_COMPLETE, FRAME_OF(1), FRAME_OF(2), FRAME_OF(3));
}

static struct unwind_rule random_rule(GRand *random)
{
    struct unwind_rule rule = framed(g_rand_int_range(random, -1, 12));
    int fp_depth = g_rand_int_range(random, 0, 6);
    rule.cfa_reg = g_rand_boolean(random) ? REG_SP : REG_FP;
    rule.places[SLOT_FP] = fp_depth ? AT_CFA(-fp_depth) : PLACE_SAME;
    rule.places[SLOT_RA] = AT_CFA(-(int)arch_ra_depth(fp_depth));
    if (g_rand_boolean(random))
        rule.places[g_rand_int_range(random, SLOT_OTHERS, ARCH_SLOT_COUNT)] = AT_CFA(-1);
    return rule;
}

Test(walk, the_quick_step_equals_the_general_one)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    int compared = 0;
    for (int i = 0; i < STACK_WORDS; i++)
        walk.source.stack.words[i] = g_rand_int(random);
    for (int round = 0; round < 20000; round++) {
        struct step step = {.rule = random_rule(random)};
        step.regs.known = g_rand_int(random) | REG_BIT(REG_SP);
        step.regs.interrupted = g_rand_boolean(random);
        for (int reg = 0; reg < REG_COUNT; reg++)
            step.regs.value[reg] = g_rand_int(random);
        step.regs.value[REG_SP] = WORD_AT(g_rand_int_range(random, 0, STACK_WORDS));
        step.regs.value[REG_FP] = WORD_AT(g_rand_int_range(random, 0, STACK_WORDS));
        struct frame_regs regs = step.regs;
        quick_rule quick = quick_from_rule(&step.rule);
        if (!quick || !quick_step(quick, &regs, &walk.source.stack)) {
            cr_assert_arr_eq(&regs, &step.regs, sizeof(regs));
            continue;
        }
        compared++;
        cr_assert_eq(step_frame(&step, &walk.source.stack, true), STOP_NONE);
        uint32_t left_out = step.caller.known & ~regs.known;
        cr_assert(regs.runtime_pc == step.caller.runtime_pc && !(regs.known & ~step.caller.known) &&
                  !(left_out & (REG_BIT(REG_SP) | REG_BIT(REG_FP))));
        for (int reg = 0; reg < REG_COUNT; reg++)
            if ((regs.known & REG_BIT(reg)) && regs.value[reg] != step.caller.value[reg])
                cr_assert_fail("register %d in round %d", reg, round);
    }
    cr_expect_gt(compared, 5000);
}

Test(walk, the_cache_never_gives_another_keys_rule)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(2);
    int hits = 0, wrong = 0;
    for (int round = 0; round < 500000; round++) {
        /* Keys that differ in few bits, high and low, and more of them than the cache holds. */
        uint32_t bits = g_rand_int(random);
        uint64_t frame = frame_native((bits & 0x800007) | 8, bits >> 1 & 0x40003ffc);
        quick_rule rule = 2 + (quick_rule)(frame % 2000003);
        quick_rule found = quick_cache_get(&walk.source.cache, frame);
        hits += found == rule;
        wrong += found && found != rule;
        if (!found)
            quick_cache_put(&walk.source.cache, frame, rule);
    }
    cr_expect_eq(wrong, 0);
    cr_expect_gt(hits, 10000);
}

/* These stand in for a runtime's stepper. Function 1 is called by generated code, and that by 2. */
static struct language_walk language;

static void reach_generated_code(void)
{
    walk.runtime = (struct walk_runtime){.binary_id = 2, .is_on_stack = true};
    walk.source.stack.words[1] = GENERATED_START + 8;
    walk.source.stack.words[13] = RETURN_INTO(3);
    cr_assert_eq(walk_all(&walk, false), STOP_RUNTIME_PENDING);
    cr_assert(run_begin(&walk, &language));
    cr_assert_eq(language.regs.runtime_pc, GENERATED_START + 8);
    cr_assert_eq(language.regs.value[REG_SP], WORD_AT(2));
}

static void expect_frames(enum stop_reason stop, const uint64_t *frames, uint32_t depth)
{
    while (walk.stop == STOP_NONE && walk_next(&walk))
        ;
    cr_assert_eq(walk.stop, stop, "stop %u", walk.stop);
    cr_assert_eq(walk.depth, depth);
    cr_assert_arr_eq(walk.source.frames, frames, depth * sizeof(*frames));
}

Test(walk, goes_on_from_where_a_runtimes_frames_end)
{
    reach_generated_code();
    language_push(&language, 77, 0, 0);
    language_step_to(&language, RETURN_INTO(2), WORD_AT(10), 0, 0);
    cr_assert(run_end(&walk, &language, STOP_COMPLETE));
    expect_frames(STOP_COMPLETE,
                  (uint64_t[]){FRAME_OF(1), frame_make(FRAME_RUN, 0), FRAME_OF(2), FRAME_OF(3)}, 4);
    cr_expect_eq(language.count, 2);
    cr_expect_eq(language.source.entries[1].position, 1 + 1, "the host is frame 1");
}

Test(walk, steps_a_frame_that_the_runtime_declines)
{
    walk.source.stack.words[0] = WORD_AT(8);
    walk.source.stack.words[8] = WORD_AT(12);
    walk.source.stack.words[9] = RETURN_INTO(2);
    reach_generated_code();
    cr_assert(run_end(&walk, &language, STOP_COMPLETE));
    expect_frames(STOP_COMPLETE,
                  (uint64_t[]){FRAME_OF(1), frame_make(FRAME_JIT, GENERATED_START + 7), FRAME_OF(2),
                               FRAME_OF(3)},
                  4);
}

Test(walk, ends_with_a_runtimes_stepper_that_fails_or_fills_the_stack)
{
    reach_generated_code();
    while (language_push(&language, 77, 0, 0) == STOP_NONE)
        ;
    cr_assert_not(run_end(&walk, &language, STOP_TOO_DEEP));
    expect_frames(STOP_TOO_DEEP, (uint64_t[]){FRAME_OF(1), frame_make(FRAME_RUN, 0)}, 2);
    cr_expect_eq(language.source.entries[MAX_LANGUAGE_ENTRIES - 1].flags, LANGUAGE_RUN_END);
}

Test(walk, that_fails_keeps_its_reason_and_gets_the_runs_beyond)
{
    walk.runtime = (struct walk_runtime){.binary_id = 2, .is_on_stack = true};
    walk.source.rules[2].kind = RULE_UNSUPPORTED;
    cr_assert_eq(walk_all(&walk, false), STOP_UNSUPPORTED_RULE);
    cr_assert(run_begin(&walk, &language));
    cr_assert_eq(language.regs.runtime_pc, 0);
    language_push(&language, 77, 0, 0);
    language_step_to(&language, RETURN_INTO(2), WORD_AT(10), 0, 0);
    cr_assert(run_end(&walk, &language, STOP_COMPLETE));
    cr_assert_not(run_end(&walk, &language, STOP_COMPLETE));
    expect_frames(STOP_UNSUPPORTED_RULE, (uint64_t[]){FRAME_OF(1), FRAME_OF(2)}, 2);
    cr_expect_eq(language.source.entries[1].position, STRAY_RUN);
}
