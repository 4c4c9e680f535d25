#include "probes/cheap_return.h"

struct way_in {
    const struct operation *jump;
    union probe_cookie cookie;
};

/* The first change of flow may bear the entry's probe, and two on one place run in no set order. */
static bool may_bear_entry(const struct body *body, const struct operation *jump)
{
    const struct operation *first = operation_at(body, body->entry.elf_vaddr);
    while (first && !first->is_emulated)
        first = operation_at(body, first->elf_vaddr + first->size);
    return first == jump;
}

static bool add_way(const struct body *body, const struct operation *jump, bool is_taken,
                    union probe_cookie cookie, GArray *ways)
{
    cookie.condition = (jump->condition ^ !is_taken) & 31;
    g_array_append_val(ways, ((struct way_in){jump, cookie}));
    return jump->flow != FLOW_CALL && jump->is_emulated && jump->bears_probe &&
           !may_bear_entry(body, jump);
}

static bool add_jumps_to(const struct body *body, uint64_t elf_vaddr, union probe_cookie cookie,
                         GArray *ways)
{
    for (guint i = 0; i < body->operations->len; i++) {
        const struct operation *jump = operation_in(body, i);
        bool goes_anywhere = jump->flow == FLOW_JUMP && !jump->target_vaddr && !jump->loads;
        if (goes_anywhere ||
            (jump->target_vaddr == elf_vaddr && !add_way(body, jump, true, cookie, ways)))
            return false;
    }
    return true;
}

/* Makes @cookie tell where the result and the return address are before @operation. */
static bool step_back(const struct code *code, const struct operation *operation,
                      union probe_cookie *cookie)
{
    if (operation->written_regs >> cookie->value_reg & 1) {
        if (!operation->copied_reg)
            return false;
        cookie->value_reg = (unsigned)__builtin_ctz(operation->copied_reg) & 31;
    }
    unsigned popped_bytes = cookie->popped_bytes + operation->popped_bytes;
    cookie->popped_bytes = popped_bytes & UINT8_MAX;
    return popped_bytes <= UINT8_MAX &&
           (operation->popped_bytes || !(operation->written_regs & code->convention->return_regs));
}

static bool find_ways(const struct code *code, const struct body *body, const struct operation *at,
                      union probe_cookie cookie, GArray *ways)
{
    for (; at->elf_vaddr != body->entry.elf_vaddr; at--) {
        if (!add_jumps_to(body, at->elf_vaddr, cookie, ways))
            return false;
        if (at == operation_in(body, 0) || at[-1].elf_vaddr + at[-1].size != at->elf_vaddr ||
            at[-1].flow >= FLOW_JUMP)
            return ways->len;
        if (at[-1].flow >= FLOW_SYSTEM_CALL)
            return add_way(body, &at[-1], false, cookie, ways);
        if (!step_back(code, &at[-1], &cookie))
            return false;
    }
    return false;
}

bool cheap_return_add(GArray *sites, const struct code *code, const struct body *body,
                      const struct operation *ret, union probe_cookie cookie)
{
    g_autoptr(GArray) ways = g_array_new(false, false, sizeof(struct way_in));
    if (ret->is_emulated || !find_ways(code, body, ret, cookie, ways))
        return site_add(sites, code, ret, cookie);
    for (guint i = 0; i < ways->len; i++) {
        const struct way_in *way = &g_array_index(ways, struct way_in, i);
        if (!site_add(sites, code, way->jump, way->cookie))
            return false;
    }
    return true;
}
