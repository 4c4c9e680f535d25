#include "tables/inferred/context.h"

#define MAX_NODES 192
#define MAX_BRANCHES 32
/* Data among the code looks like any given instruction far less often than once in so many. */
#define SELDOM_NODES 1000

struct search {
    const struct piece *piece;
    const struct arch *arch;
    struct context found;
    /* Where paths begin. Those before @taken have been followed. */
    uint32_t starts[MAX_BRANCHES];
    uint32_t start_count, taken;
    uint32_t nodes_left;
};

static void add_path(struct search *search, uint32_t index)
{
    for (uint32_t i = 0; i < search->start_count; i++)
        if (search->starts[i] == index)
            return;
    if (search->start_count < MAX_BRANCHES)
        search->starts[search->start_count++] = index;
}

/* False if @instruction changes the stack pointer or the frame pointer. */
static bool note_effects(struct search *search, const struct instruction *instruction)
{
    unsigned sp = search->arch->slot_regs[SLOT_SP], fp = search->arch->slot_regs[SLOT_FP];
    uint32_t written = instruction->clobbers;
    for (unsigned i = 0; i < instruction->effect_count; i++) {
        const struct effect *effect = &instruction->effects[i];
        search->found.uses_frame_pointer |= effect->base == fp && effect->kind != EFFECT_SET;
        written |= effect->kind == EFFECT_STORE ? 0 : 1U << effect->reg;
    }
    return !(written & (1U << sp | 1U << fp));
}

static bool is_inside_frame(const struct frame_state *state, const struct arch *arch)
{
    return !state->outermost && (frame_state_has_record(state, arch) ||
                                 state->sp_depth > frame_state_at_entry(arch).sp_depth);
}

static void follow_path(struct search *search, uint32_t index)
{
    for (; search->nodes_left && index < search->piece->count; search->nodes_left--, index++) {
        const struct flow_node *node = &search->piece->nodes[index];
        if (node->origin) {
            if (is_inside_frame(&node->state, search->arch))
                search->found.joined = &node->state;
            return;
        }
        if (!note_effects(search, &node->instruction))
            return;
        bool is_call = node->instruction.flow == FLOW_CALL;
        if (node->target != NO_NODE && !is_call && !node->is_tail_call)
            add_path(search, node->target);
        /* Padding after a call means that it never returns. */
        if (!instruction_goes_on(&node->instruction) ||
            (is_call && index + 1 < search->piece->count && is_filler(node + 1)))
            return;
    }
}

struct context find_context(const struct piece *piece, const struct arch *arch, uint32_t index)
{
    struct search search = {piece, arch, .starts = {index}, .start_count = 1,
                            .nodes_left = MAX_NODES};
    while (search.taken < search.start_count && !search.found.joined)
        follow_path(&search, search.starts[search.taken++]);
    return search.found;
}

bool steps_frame_pointer(const struct piece *piece, const struct arch *arch)
{
    unsigned fp = arch->slot_regs[SLOT_FP];
    uint32_t steps = 0;
    for (uint32_t i = 0; i < piece->count; i++) {
        const struct instruction *instruction = &piece->nodes[i].instruction;
        const struct effect *effect = instruction->effects;
        steps += instruction->effect_count == 1 && effect->kind == EFFECT_SET &&
                 effect->reg == fp && effect->base == fp;
    }
    return steps > piece->count / SELDOM_NODES;
}
