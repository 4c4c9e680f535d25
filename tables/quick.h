/*
 * The common rule in 21 bits, and the cache that leads from a return address straight to it.
 *
 * Nearly every frame has its CFA at a small offset from the stack or frame pointer, and its return
 * address in the ABI's usual place. Such a frame costs one cache line, and no table search.
 *
 * The cache's key is a frame word (binary ID and file offset), held whole: part in the set's number
 * and the rest in the entry. An entry is one word, so CPUs share the cache without locks. A binary
 * ID always means the same table, so nothing invalidates an entry; whoever reuses IDs clears it.
 */
#pragma once

#include "tables/frame.h"
#include "tables/quick_rule.h"
#include "tables/step.h"

ALWAYS_INLINE quick_rule quick_from_rule(const struct unwind_rule *rule)
{
    if (rule->kind == RULE_OUTERMOST && !rule->flags)
        return QUICK_OUTERMOST;
    if (rule->kind != RULE_OFFSET || rule->flags ||
        (rule->cfa_reg != REG_SP && rule->cfa_reg != REG_FP) || rule->places[SLOT_SP] != PLACE_SAME)
        return 0;

    place fp = rule->places[SLOT_FP];
    int fp_depth = (int)-place_operand(fp);
    if (fp != PLACE_SAME && (place_kind(fp) != PLACE_AT_CFA || fp_depth < 1))
        return 0;
    int ra_depth = (int)arch_ra_depth((unsigned)fp_depth);
    if (ra_depth < 1 || rule->places[SLOT_RA] != place_make(PLACE_AT_CFA, -ra_depth))
        return 0;

    place others = PLACE_SAME;
    for (unsigned slot = SLOT_OTHERS; slot < ARCH_SLOT_COUNT; slot++)
        others |= rule->places[slot];
    quick_rule quick = quick_make(rule->cfa_reg == REG_FP, rule->cfa_offset, 8 * fp_depth);
    return quick && others == PLACE_SAME ? quick | QUICK_KEEPS_OTHERS : quick;
}

/*
 * As step_frame(), in place, but of the other callee-saved registers it restores none. Go never
 * saves any, so its g register lasts. False, with @regs unchanged, on anything unusual.
 */
ALWAYS_INLINE bool quick_step(quick_rule rule, struct frame_regs *regs, struct stack_reader *stack)
{
    uint32_t kept = rule & QUICK_KEEPS_OTHERS ? ARCH_OTHER_SAVED_REGS : 0;
    uint32_t known = regs->known & (REG_BIT(REG_SP) | REG_BIT(REG_FP) | kept);
    uint64_t sp = regs->value[REG_SP];
    uint64_t fp = regs->value[REG_FP];
    if ((rule & QUICK_FROM_FP) && !(known & REG_BIT(REG_FP)))
        return false;
    uint64_t cfa = rule & QUICK_FROM_FP ? fp : sp;
    cfa += 8ULL * ((rule >> QUICK_CFA_SHIFT) & QUICK_CFA_MASK);
    if (cfa <= sp)
        return false;

    uint32_t fp_depth = rule & QUICK_FP_DEPTH_MASK;
    if (fp_depth) {
        if (!stack_read(stack, cfa - 8ULL * fp_depth, &fp))
            return false;
        known |= REG_BIT(REG_FP);
    }
    uint64_t return_address;
    if (!stack_read(stack, cfa - 8ULL * arch_ra_depth(fp_depth), &return_address))
        return false;

    regs->runtime_pc = return_address;
    regs->known = known;
    regs->interrupted = false;
    regs->doubts = 0;
    regs->value[REG_SP] = cfa;
    regs->value[REG_FP] = fp;
    return true;
}

enum {
    QUICK_SET_BITS = 13,
    QUICK_SETS = 1 << QUICK_SET_BITS,
    QUICK_WAYS = 4,
};
_Static_assert(56 - QUICK_SET_BITS + QUICK_BITS == 64, "an entry holds the rest of its key");

/* In a key: the address was interrupted, so it is not known to follow a call. */
#define QUICK_INTERRUPTED (1ULL << 55)
_Static_assert((uint64_t)BINARY_ID_MASK << 32 < QUICK_INTERRUPTED, "a key has 56 bits");

struct quick_cache {
    volatile uint64_t sets[QUICK_SETS][QUICK_WAYS]; /* newest first */
} __attribute__((aligned(64)));

ALWAYS_INLINE uint64_t quick_key(uint64_t frame, const struct frame_regs *regs)
{
    return regs->interrupted ? frame | QUICK_INTERRUPTED : frame;
}

/* The low bits, offset by a hash of the tag: set and tag together give the key back. */
ALWAYS_INLINE volatile uint64_t *quick_set(struct quick_cache *cache, uint64_t key)
{
    uint64_t tag = key >> QUICK_SET_BITS;
    return cache->sets[(key + (tag * 0x9e3779b97f4a7c15ULL >> 40)) & (QUICK_SETS - 1)];
}

ALWAYS_INLINE quick_rule quick_cache_get(struct quick_cache *cache, uint64_t key)
{
    volatile uint64_t *set = quick_set(cache, key);
    uint64_t tag = key >> QUICK_SET_BITS << QUICK_BITS;
    for (int way = 0; way < QUICK_WAYS; way++) {
        uint64_t rule = set[way] ^ tag;
        if (rule < 1 << QUICK_BITS)
            return (quick_rule)rule;
    }
    return 0;
}

/* Interrupted addresses are many, so they displace only a set's last entry. */
ALWAYS_INLINE void quick_cache_put(struct quick_cache *cache, uint64_t key, quick_rule rule)
{
    volatile uint64_t *set = quick_set(cache, key);
    uint64_t entry = key >> QUICK_SET_BITS << QUICK_BITS | rule;
    if (key & QUICK_INTERRUPTED) {
        set[QUICK_WAYS - 1] = entry;
        return;
    }
    for (int way = QUICK_WAYS - 1; way > 0; way--)
        set[way] = set[way - 1];
    set[0] = entry;
}
