/*
 * From an address in the kernel's own text to a quick rule, by the kernel's ORC tables.
 *
 * ORC is no ABI: its constants changed in 6.4 and again since. So they are learnt from the entry
 * for a function's first byte, and any entry that is not like that one has no rule here.
 */
#pragma once

#include "bpf/walker.h"

enum {
    ORC_BLOCK_SHIFT = 8,
    /* More entries than nearly any block has. */
    ORC_SEARCHED = 64,
    /* These two have kept their numbers. */
    ORC_BASE_NONE = 0,
    ORC_BASE_FP = 4,
};

struct orc_rule {
    int16_t cfa_offset;
    int16_t fp_offset; /* from the CFA, if fp_base is neither of the bases above */
    uint8_t cfa_base : 4;
    uint8_t fp_base : 4;
    uint8_t type; /* and its flags; saved registers come next after a call */
};
_Static_assert(sizeof(struct orc_rule) == 6, "the kernel's struct orc_entry");

/* The three arrays follow each other in the kernel's image. */
static struct {
    uint64_t text;    /* 0 if the tables cannot be used */
    uint64_t starts;  /* int32_t: from each of these to its entry's first address */
    uint64_t entries; /* struct orc_rule */
    uint64_t blocks;  /* uint32_t: the entry that holds each block's first address */
    uint64_t count;
    struct orc_rule at_function_start;
} orc;

struct orc_search {
    struct orc_rule found;
    int32_t starts[ORC_SEARCHED];
};

/* The block is only a hint: an entry counts if it starts by @pc, and the next one after. */
OUTLINED bool orc_find(struct orc_search *search, uint64_t text, uint64_t pc)
{
    uint32_t first;
    uint64_t block = orc.blocks + 4 * ((pc - text) >> ORC_BLOCK_SHIFT);
    if (!search || bpf_probe_read_kernel(&first, sizeof(first), (void *)block))
        return false;
    uint64_t starts = orc.starts + 4ULL * first;
    if (first >= orc.count ||
        bpf_probe_read_kernel(search->starts, sizeof(search->starts), (void *)starts))
        return false;

    uint64_t next = 0;
    while (next < ORC_SEARCHED && starts + 4 * next + search->starts[next] <= pc)
        next++;
    uint64_t entry = orc.entries + sizeof(struct orc_rule) * (first + next - 1);
    return next > 0 && next < ORC_SEARCHED && first + next < orc.count &&
           !bpf_probe_read_kernel(&search->found, sizeof(search->found), (void *)entry);
}

/* QUICK_OUTERMOST where the stack pointer is at saved registers. */
ALWAYS_INLINE quick_rule orc_to_quick(const struct orc_rule *entry)
{
    const struct orc_rule *plain = &orc.at_function_start;
    bool from_sp = entry->cfa_base == plain->cfa_base;
    if (from_sp && entry->cfa_offset == 0 && (entry->type & 3) == plain->type + 1)
        return QUICK_OUTERMOST;
    if (entry->type != plain->type || (!from_sp && entry->cfa_base != ORC_BASE_FP) ||
        entry->fp_base == ORC_BASE_FP)
        return 0;
    return quick_make(!from_sp, entry->cfa_offset,
                      entry->fp_base == ORC_BASE_NONE ? 0 : -entry->fp_offset);
}

/*
 * The rule for @pc, or for the call that returns there, or 0. Tracers replace return addresses with
 * their trampolines', which follow no call.
 */
OUTLINED quick_rule orc_rule_for(struct orc_search *search, uint64_t pc, uint64_t interrupted)
{
    uint64_t before;
    if (!search ||
        (!interrupted && (bpf_probe_read_kernel(&before, sizeof(before), (void *)(pc - 8)) ||
                          !guess_ends_in_call(before))))
        return 0;
    return orc_find(search, orc.text, pc - !interrupted) ? orc_to_quick(&search->found) : 0;
}

/* 0 if there is none, or if kptr_restrict hides it. */
#define KERNEL_SYMBOL(name)                                                          \
    ({                                                                               \
        char name_[] = name;                                                         \
        __u64 address_ = 0;                                                          \
        bpf_kallsyms_lookup_name(name_, sizeof(name_), 0, &address_) ? 0 : address_; \
    })

/* For a syscall program. */
ALWAYS_INLINE void orc_locate(struct orc_search *search)
{
    uint64_t text = KERNEL_SYMBOL("_stext");
    orc.starts = KERNEL_SYMBOL("__start_orc_unwind_ip");
    orc.entries = KERNEL_SYMBOL("__start_orc_unwind");
    orc.count = (orc.entries - orc.starts) / 4;
    orc.blocks = (orc.entries + sizeof(struct orc_rule) * orc.count + 3) & ~3ULL;

    const struct orc_rule *found = &search->found;
    if (!orc_find(search, text, KERNEL_SYMBOL("__switch_to")) || found->cfa_offset != 8 ||
        found->fp_base != ORC_BASE_NONE || found->cfa_base == ORC_BASE_FP)
        return;
    orc.at_function_start = *found;
    orc.text = text;
}
