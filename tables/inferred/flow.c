#include "tables/inferred/flow.h"

#include "tables/inferred/context.h"

/* Each pass carries depths back over one more jump to a lower address. */
#define BACKWARD_PASSES 2
/* A new thread clears its frame pointer this soon after the system call that made it. */
#define CLONE_WINDOW_NODES 6
#define TRIAL_NODES 64
#define ANCHOR_SEARCH_NODES 256

struct analysis {
    const struct row_set *rows;
    const struct arch *arch;
    const struct piece *piece;
    struct flow_node *nodes;
    uint32_t count;
    struct frame_state entry;
    uint32_t origin;
    bool trusts_tail_calls;
    bool steps_frame_pointer;
    /* Stacks of nodes whose state has yet to go on. Calls wait, since some never return. */
    uint32_t waiting, waiting_calls;
};

static int32_t depth_at_target(const struct analysis *analysis, const struct flow_node *node)
{
    if (node->target != NO_NODE)
        return analysis->nodes[node->target].implied_depth;
    if (!node->instruction.is_direct || !analysis->trusts_tail_calls)
        return DEPTH_UNKNOWN;
    const struct unwind_rule *rule =
        rows_rule_at(analysis->rows,
                     analysis->piece->code.elf_vaddr + node->offset + node->instruction.distance);
    if ((rule->kind == RULE_NONE || rule->kind == RULE_UNREAD) &&
        node->instruction.flow == FLOW_JUMP)
        return analysis->entry.sp_depth; /* most likely a tail call */
    bool from_sp = rule->kind == RULE_OFFSET && rule->cfa_reg == analysis->arch->slot_regs[SLOT_SP];
    return from_sp ? rule->cfa_offset : DEPTH_UNKNOWN;
}

/* Does the code from @index on leave a frame by a frame pointer that it did not set? */
static bool implies_record(const struct analysis *analysis, uint32_t index)
{
    const struct flow_node *node = &analysis->nodes[index];
    const struct instruction *instruction = &node->instruction;
    bool after =
        instruction_goes_on(instruction) && index + 1 < analysis->count && node[1].implies_record;
    if (node->target != NO_NODE && instruction->flow != FLOW_CALL)
        after |= analysis->nodes[node->target].implies_record;
    return needs_record_before(analysis->arch, instruction, after);
}

/* Do the next few instructions make a frame record, or save the link register? */
static bool starts_with_prologue(const struct analysis *analysis, uint32_t index)
{
    struct frame_state state = analysis->entry;
    for (uint32_t i = index; i < MIN(index + 4, analysis->count); i++) {
        if (analysis->nodes[i].instruction.flow != FLOW_NEXT)
            break;
        frame_state_apply(&state, analysis->arch, &analysis->nodes[i].instruction);
    }
    return (analysis->arch->has_link_register &&
            place_kind(state.places[SLOT_RA]) == PLACE_AT_CFA) ||
           frame_state_rule(&state, analysis->arch).cfa_reg == analysis->arch->slot_regs[SLOT_FP];
}

/*
 * Assembly calls its own subroutines with no frame, and so does GCC if the callee needs no
 * alignment. Such a callee is seen to return, and what follows the call is no function's start.
 */
static bool calls_subroutine(const struct analysis *analysis, uint32_t index)
{
    const struct flow_node *node = &analysis->nodes[index];
    return !analysis->arch->has_link_register && node->target != NO_NODE &&
           analysis->nodes[node->target].implied_depth == analysis->entry.sp_depth &&
           index + 1 < analysis->count && !is_filler(node + 1) && !node[1].is_called &&
           !starts_with_prologue(analysis, node->target) &&
           !starts_with_prologue(analysis, index + 1);
}

static int32_t implied_depth(const struct analysis *analysis, uint32_t index)
{
    const struct flow_node *node = &analysis->nodes[index];
    int32_t next = index + 1 < analysis->count ? node[1].implied_depth : DEPTH_UNKNOWN;
    switch (node->instruction.flow) {
    case FLOW_RETURN:
        return analysis->entry.sp_depth;
    case FLOW_TRAP:
        return DEPTH_UNKNOWN;
    case FLOW_SYSTEM_CALL:
        /* It may be exit(). */
        return next != DEPTH_UNKNOWN && node[1].is_called ? DEPTH_UNKNOWN : next;
    case FLOW_JUMP:
        return depth_at_target(analysis, node);
    case FLOW_BRANCH:
        return next == DEPTH_UNKNOWN ? depth_at_target(analysis, node) : next;
    case FLOW_CALL:
        /* Most callers have a frame, so code that has none is the next function. */
        return next == analysis->entry.sp_depth && !calls_subroutine(analysis, index)
                   ? DEPTH_UNKNOWN
                   : next;
    default:
        return sp_depth_before(analysis->arch, &node->instruction, next);
    }
}

/* For a node whose depth is implied. */
static place implied_fp(const struct analysis *analysis, uint32_t index)
{
    const struct flow_node *node = &analysis->nodes[index];
    place after = node->instruction.flow == FLOW_RETURN ? PLACE_SAME : PLACE_LOST;
    if (instruction_goes_on(&node->instruction) && index + 1 < analysis->count &&
        node[1].implied_depth != DEPTH_UNKNOWN)
        after = node[1].implied_fp;
    else if (node->target != NO_NODE)
        after = analysis->nodes[node->target].implied_fp;
    return fp_place_before(analysis->arch, &node->instruction, node->implied_depth, after);
}

/* Returns speak first: V8 pushes arguments for a tail call, which then implies a wrong depth. */
static void imply_depths(struct analysis *analysis)
{
    for (int pass = 0; pass < 2 * BACKWARD_PASSES; pass++) {
        analysis->trusts_tail_calls = pass >= BACKWARD_PASSES;
        for (uint32_t i = analysis->count; i-- > 0;) {
            struct flow_node *node = &analysis->nodes[i];
            if (node->implied_depth != DEPTH_UNKNOWN || node->implies_record)
                continue;
            node->implied_depth = implied_depth(analysis, i);
            if (node->implied_depth != DEPTH_UNKNOWN)
                node->implied_fp = implied_fp(analysis, i);
            node->implies_record = implies_record(analysis, i);
        }
    }
}

/* Taken for a function's start, does the code soon do what only the middle of one could? */
static bool acts_like_a_case(const struct analysis *analysis, uint32_t index)
{
    struct frame_state state = analysis->entry;
    for (int steps = 0; steps < TRIAL_NODES && index < analysis->count; steps++) {
        const struct flow_node *node = &analysis->nodes[index];
        const struct instruction *instruction = &node->instruction;
        if (node->origin)
            return !node->starts_function && node->state.sp_depth != state.sp_depth;
        if (instruction->flow == FLOW_CALL)
            return state.sp_depth == analysis->entry.sp_depth;
        frame_state_apply(&state, analysis->arch, instruction);
        if (state.sp_depth < analysis->entry.sp_depth)
            return state.sp_depth != DEPTH_UNKNOWN || state.anchor_depth == DEPTH_UNKNOWN;
        bool jumps = !instruction_goes_on(instruction) ||
                     (node->target != NO_NODE && analysis->nodes[node->target].origin);
        index = jumps ? node->target : index + 1;
    }
    return false;
}

static void reach(struct analysis *analysis, uint32_t index, const struct frame_state *state)
{
    struct flow_node *node = &analysis->nodes[index];
    /* An outermost frame is certain, so it claims no code that could be a function of its own. */
    if (state->outermost && node->implied_depth != DEPTH_UNKNOWN)
        return;
    if (!node->origin) {
        node->origin = analysis->origin;
        node->state = *state;
    } else if (node->origin != analysis->origin || !frame_state_meet(&node->state, state)) {
        return;
    }
    uint32_t *top =
        node->instruction.flow == FLOW_CALL ? &analysis->waiting_calls : &analysis->waiting;
    if (!node->is_waiting) {
        node->is_waiting = true;
        node->next_waiting = *top;
        *top = index;
    }
}

static bool follows_call(const struct analysis *analysis, uint32_t index)
{
    for (int steps = 0; steps < TRIAL_NODES && index > 0 && is_filler(&analysis->nodes[index]);
         steps++)
        index--;
    return analysis->nodes[index].instruction.flow == FLOW_CALL;
}

/* After a call or padding, the code that follows may belong to something else. */
static bool runs_into_next(const struct analysis *analysis, uint32_t index,
                           const struct frame_state *state)
{
    const struct flow_node *node = &analysis->nodes[index], *next = node + 1;
    if (!instruction_goes_on(&node->instruction) || index + 1 == analysis->count || next->is_called)
        return false;
    if (state->outermost && starts_with_prologue(analysis, index + 1))
        return false;
    if (node->instruction.flow != FLOW_CALL && node->instruction.flow != FLOW_PADDING)
        return true;
    if (next->origin)
        return next->state.sp_depth == state->sp_depth || next->state.sp_depth == DEPTH_UNKNOWN;
    if (state->sp_depth == analysis->entry.sp_depth)
        return true;
    if (next->implied_depth == analysis->entry.sp_depth)
        return false;
    if (!is_filler(node) || is_filler(next))
        return !starts_with_prologue(analysis, index + 1);
    if (next->implied_depth == DEPTH_UNKNOWN)
        return !follows_call(analysis, index) || acts_like_a_case(analysis, index + 1);
    return next->implied_depth == state->sp_depth || state->sp_depth == DEPTH_UNKNOWN;
}

/* Assembly may keep its stack pointer in a scratch register that it knows its callees to spare. */
static bool relies_on_anchor(const struct analysis *analysis, uint32_t index,
                             const struct frame_state *state)
{
    if (state->sp_depth != DEPTH_UNKNOWN || state->anchor_depth == DEPTH_UNKNOWN ||
        state->anchor_reg == analysis->arch->slot_regs[SLOT_FP])
        return false;
    struct frame_state later = *state;
    for (uint32_t i = index + 1; i < MIN(index + ANCHOR_SEARCH_NODES, analysis->count); i++) {
        const struct instruction *instruction = &analysis->nodes[i].instruction;
        if (instruction->flow != FLOW_CALL)
            frame_state_apply(&later, analysis->arch, instruction);
        if (later.sp_depth != DEPTH_UNKNOWN || later.anchor_depth == DEPTH_UNKNOWN ||
            !instruction_goes_on(instruction))
            break;
    }
    return later.sp_depth != DEPTH_UNKNOWN;
}

static void start_at(struct analysis *analysis, uint32_t start, const struct frame_state *first)
{
    analysis->origin++;
    reach(analysis, start, first);
    while (analysis->waiting != NO_NODE || analysis->waiting_calls != NO_NODE) {
        uint32_t *top =
            analysis->waiting != NO_NODE ? &analysis->waiting : &analysis->waiting_calls;
        uint32_t index = *top;
        struct flow_node *node = &analysis->nodes[index];
        *top = node->next_waiting;
        node->is_waiting = false;
        struct frame_state state = node->state;
        frame_state_apply(&state, analysis->arch, &node->instruction);
        if (node->instruction.flow == FLOW_CALL && node->target != NO_NODE &&
            relies_on_anchor(analysis, index, &node->state))
            state.anchor_depth = node->state.anchor_depth;
        if (node->target != NO_NODE && !node->is_tail_call &&
            !analysis->nodes[node->target].is_called)
            reach(analysis, node->target, &state);
        if (runs_into_next(analysis, index, &state))
            reach(analysis, index + 1, &state);
    }
}

static void start_function(struct analysis *analysis, uint32_t index, bool outermost)
{
    struct frame_state state = analysis->entry;
    state.outermost = outermost;
    struct flow_node *node = &analysis->nodes[index];
    node->starts_function = true;
    node->surely_starts_function = node->is_called || follows_trap_padding(analysis->piece, node) ||
                                   starts_with_prologue(analysis, index);
    start_at(analysis, index, &state);
}

/* The program's entry, and the first instruction that only the child of clone() runs. */
static void start_outermost(struct analysis *analysis)
{
    uint32_t entry = piece_node_at(analysis->piece, analysis->rows->image->entry_vaddr -
                                                        analysis->piece->code.elf_vaddr);
    /* A library's entry is often just the start of its code, which returns. */
    if (entry != NO_NODE && analysis->nodes[entry].implied_depth == DEPTH_UNKNOWN &&
        !analysis->nodes[entry].is_called)
        start_function(analysis, entry, true);

    /* The parent goes on to return, with no frame to leave; the child branches off for good. */
    uint32_t window_end = 0;
    for (uint32_t i = 0; i < analysis->count; i++) {
        const struct flow_node *node = &analysis->nodes[i];
        if (node->instruction.flow == FLOW_SYSTEM_CALL &&
            node->implied_depth == analysis->entry.sp_depth)
            window_end = i + CLONE_WINDOW_NODES;
        else if (i < window_end && node->instruction.clears_fp &&
                 node[-1].instruction.flow >= FLOW_BRANCH && node->implied_depth == DEPTH_UNKNOWN)
            start_function(analysis, i, true);
    }
}

/* @dispatch is the state at the last indirect jump of the function before, or NULL. */
static void start_unreached(struct analysis *analysis, uint32_t index,
                            const struct frame_state *dispatch)
{
    int32_t depth = analysis->nodes[index].implied_depth;
    /* Code that leaves with more than it came with has pushed arguments. */
    if (depth < analysis->entry.sp_depth)
        depth = DEPTH_UNKNOWN;
    struct context context = find_context(analysis->piece, analysis->arch, index);
    if (context.joined) {
        struct frame_state state = *context.joined;
        start_at(analysis, index, &state);
        return;
    }
    if (context.uses_frame_pointer && depth == analysis->entry.sp_depth)
        depth = DEPTH_UNKNOWN;
    bool has_record = depth == DEPTH_UNKNOWN &&
                      (analysis->nodes[index].implies_record ||
                       (context.uses_frame_pointer && !dispatch && !analysis->steps_frame_pointer));
    if (depth == analysis->entry.sp_depth || starts_with_prologue(analysis, index) ||
        (depth == DEPTH_UNKNOWN && !has_record && !context.uses_frame_pointer &&
         !acts_like_a_case(analysis, index))) {
        start_function(analysis, index, false);
        return;
    }
    bool is_case = dispatch && (depth == DEPTH_UNKNOWN || depth == dispatch->sp_depth);
    struct frame_state state = is_case ? *dispatch : frame_state_at_depth(analysis->arch, depth);
    if (!is_case && depth != DEPTH_UNKNOWN)
        state.places[SLOT_FP] = analysis->nodes[index].implied_fp;
    if (has_record && !(is_case && frame_state_has_record(&state, analysis->arch)))
        state = frame_state_at_record(analysis->arch);
    start_at(analysis, index, &state);
}

/* Code is alone if no other, reached or not, leads to it. */
static void start_all_unreached(struct analysis *analysis, bool only_if_alone)
{
    const struct frame_state *dispatch = NULL;
    for (uint32_t i = 0; i < analysis->count; i++) {
        const struct flow_node *node = &analysis->nodes[i];
        bool is_alone = !node->is_jumped_to && (i == 0 || node[-1].origin || is_filler(node - 1) ||
                                                !instruction_goes_on(&node[-1].instruction));
        if (!node->origin && !is_filler(node) && (is_alone || !only_if_alone))
            start_unreached(analysis, i, dispatch);
        if (node->starts_function || (!node->origin && node->instruction.flow == FLOW_TRAP))
            dispatch = NULL;
        if (node->origin && node->instruction.flow == FLOW_JUMP && !node->instruction.is_direct &&
            node->state.sp_depth != analysis->entry.sp_depth && !node->state.outermost)
            dispatch = &node->state;
    }
}

void flow_analyze(const struct piece *piece, const struct row_set *rows)
{
    struct analysis analysis = {
        .rows = rows,
        .arch = rows->arch,
        .piece = piece,
        .nodes = piece->nodes,
        .count = piece->count,
        .steps_frame_pointer = steps_frame_pointer(piece, rows->arch),
        .entry = frame_state_at_entry(rows->arch),
        .waiting = NO_NODE,
        .waiting_calls = NO_NODE,
    };
    imply_depths(&analysis);

    /* The surest starts go first, and what they reach is theirs. */
    start_outermost(&analysis);
    for (uint32_t i = 0; i < analysis.count; i++)
        if (analysis.nodes[i].is_called)
            start_function(&analysis, i, false);
    start_all_unreached(&analysis, true);
    start_all_unreached(&analysis, false);
}
