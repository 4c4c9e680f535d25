#include "tables/inferred/flow.h"

/* A piece ends at the first padding after this many instructions, or else after twice as many. */
#define PIECE_NODES 65536U
#define NO_NODE UINT32_MAX
/* Each pass carries depths back over one more jump to a lower address. */
#define BACKWARD_PASSES 3
/* A new thread clears its frame pointer this soon after the system call that made it. */
#define CLONE_WINDOW_NODES 6
#define TRIAL_NODES 64

struct analysis {
    const struct row_set *rows;
    const struct arch *arch;
    struct region code;
    struct flow_node *nodes;
    uint32_t count;
    struct frame_state entry;
    uint32_t origin;
    /* Nodes whose state has yet to go on. Calls wait for the rest, since some never return. */
    GArray *work, *calls;
};

static bool is_filler(const struct flow_node *node)
{
    return node->instruction.flow == FLOW_PADDING || node->instruction.flow == FLOW_TRAP;
}

static size_t decode_piece(GArray *nodes, const struct arch *arch, struct span code)
{
    g_array_set_size(nodes, 0);
    size_t offset = 0;
    for (bool ended = false; offset < code.size && nodes->len < 2 * PIECE_NODES;) {
        struct flow_node node = {offset, NO_NODE, arch->decode(span_from(code, offset)),
                                 .implied_depth = DEPTH_UNKNOWN};
        if (ended && is_filler(&node) && nodes->len >= PIECE_NODES)
            break;
        ended = !instruction_goes_on(&node.instruction);
        offset += node.instruction.size;
        g_array_append_val(nodes, node);
    }
    return MIN(offset, code.size);
}

static uint32_t node_at(const struct analysis *analysis, uint64_t offset)
{
    uint32_t index = 0;
    for (uint32_t count = analysis->count; count > 1; count -= count / 2)
        if (analysis->nodes[index + count / 2].offset <= offset)
            index += count / 2;
    return analysis->nodes[index].offset == offset ? index : NO_NODE;
}

static void link_targets(struct analysis *analysis)
{
    for (struct flow_node *node = analysis->nodes; node < analysis->nodes + analysis->count;
         node++) {
        if (node->instruction.is_direct)
            node->target = node_at(analysis, (int64_t)node->offset + node->instruction.distance);
        if (node->target != NO_NODE && node->instruction.flow == FLOW_CALL)
            analysis->nodes[node->target].is_called = true;
        else if (node->target != NO_NODE)
            analysis->nodes[node->target].is_jumped_to = true;
    }
}

static int32_t depth_at_target(const struct analysis *analysis, const struct flow_node *node)
{
    if (node->target != NO_NODE)
        return analysis->nodes[node->target].implied_depth;
    if (!node->instruction.is_direct)
        return DEPTH_UNKNOWN;
    const struct unwind_rule *rule = rows_rule_at(
        analysis->rows, analysis->code.elf_vaddr + node->offset + node->instruction.distance);
    if (rule->kind == RULE_NONE && node->instruction.flow == FLOW_JUMP)
        return analysis->entry.sp_depth; /* most likely a tail call */
    bool from_sp = rule->kind == RULE_OFFSET && rule->cfa_reg == analysis->arch->slot_regs[SLOT_SP];
    return from_sp ? rule->cfa_offset : DEPTH_UNKNOWN;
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
    case FLOW_JUMP:
        return depth_at_target(analysis, node);
    case FLOW_BRANCH:
        return next == DEPTH_UNKNOWN ? depth_at_target(analysis, node) : next;
    case FLOW_CALL:
        /* A caller has a frame, so code that has none is the next function. */
        return next == analysis->entry.sp_depth ? DEPTH_UNKNOWN : next;
    default:
        return sp_depth_before(analysis->arch, &node->instruction, next);
    }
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
    if (!node->origin) {
        node->origin = analysis->origin;
        node->state = *state;
    } else if (node->origin != analysis->origin || !frame_state_meet(&node->state, state)) {
        return;
    }
    g_array_append_val(node->instruction.flow == FLOW_CALL ? analysis->calls : analysis->work,
                       index);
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
    if (!instruction_goes_on(&node->instruction) || index + 1 == analysis->count)
        return false;
    if (node->instruction.flow != FLOW_CALL && node->instruction.flow != FLOW_PADDING)
        return true;
    if (next->origin)
        return next->state.sp_depth == state->sp_depth || next->state.sp_depth == DEPTH_UNKNOWN;
    if (state->sp_depth == analysis->entry.sp_depth)
        return !next->is_called;
    if (next->is_called || next->implied_depth == analysis->entry.sp_depth)
        return false;
    if (!is_filler(node) || is_filler(next))
        return !starts_with_prologue(analysis, index + 1);
    if (next->implied_depth == DEPTH_UNKNOWN)
        return !follows_call(analysis, index) || acts_like_a_case(analysis, index + 1);
    return next->implied_depth == state->sp_depth || state->sp_depth == DEPTH_UNKNOWN;
}

static void start_at(struct analysis *analysis, uint32_t start, const struct frame_state *first)
{
    analysis->origin++;
    reach(analysis, start, first);
    while (analysis->work->len || analysis->calls->len) {
        GArray *list = analysis->work->len ? analysis->work : analysis->calls;
        uint32_t index = g_array_index(list, uint32_t, --list->len);
        const struct flow_node *node = &analysis->nodes[index];
        struct frame_state state = node->state;
        frame_state_apply(&state, analysis->arch, &node->instruction);
        if (node->target != NO_NODE && !analysis->nodes[node->target].is_called)
            reach(analysis, node->target, &state);
        if (runs_into_next(analysis, index, &state))
            reach(analysis, index + 1, &state);
    }
}

static void start_function(struct analysis *analysis, uint32_t index, bool outermost)
{
    struct frame_state state = analysis->entry;
    state.outermost = outermost;
    analysis->nodes[index].starts_function = true;
    start_at(analysis, index, &state);
}

/* The program's entry, and the first instruction that only the child of clone() runs. */
static void start_outermost(struct analysis *analysis)
{
    uint32_t entry =
        node_at(analysis, analysis->rows->image->entry_vaddr - analysis->code.elf_vaddr);
    /* A library's entry is often just the start of its code, which returns. */
    if (entry != NO_NODE && analysis->nodes[entry].implied_depth == DEPTH_UNKNOWN &&
        !analysis->nodes[entry].is_called)
        start_function(analysis, entry, true);

    /* The parent goes on to return; the child branches off, and never does. */
    uint32_t window_end = 0;
    for (uint32_t i = 0; i < analysis->count; i++) {
        const struct flow_node *node = &analysis->nodes[i];
        if (node->instruction.flow == FLOW_SYSTEM_CALL && node->implied_depth != DEPTH_UNKNOWN)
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
    if (depth == analysis->entry.sp_depth || starts_with_prologue(analysis, index) ||
        (depth == DEPTH_UNKNOWN && !acts_like_a_case(analysis, index))) {
        start_function(analysis, index, false);
        return;
    }
    bool is_case = dispatch && (depth == DEPTH_UNKNOWN || depth == dispatch->sp_depth);
    struct frame_state state = is_case ? *dispatch : frame_state_at_depth(analysis->arch, depth);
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
            node->state.sp_depth != analysis->entry.sp_depth)
            dispatch = &node->state;
    }
}

size_t flow_analyze(GArray *nodes, const struct row_set *rows, struct region code)
{
    size_t size = decode_piece(nodes, rows->arch, code.span);
    g_autoptr(GArray) work = g_array_new(false, false, sizeof(uint32_t));
    g_autoptr(GArray) calls = g_array_new(false, false, sizeof(uint32_t));
    struct analysis analysis = {
        .rows = rows,
        .arch = rows->arch,
        .code = code,
        .nodes = (struct flow_node *)nodes->data,
        .count = nodes->len,
        .entry = frame_state_at_entry(rows->arch),
        .work = work,
        .calls = calls,
    };
    link_targets(&analysis);
    for (int pass = 0; pass < BACKWARD_PASSES; pass++)
        for (uint32_t i = analysis.count; i-- > 0;)
            analysis.nodes[i].implied_depth = implied_depth(&analysis, i);

    /* The surest starts go first, and what they reach is theirs. */
    start_outermost(&analysis);
    for (uint32_t i = 0; i < analysis.count; i++)
        if (analysis.nodes[i].is_called)
            start_function(&analysis, i, false);
    start_all_unreached(&analysis, true);
    start_all_unreached(&analysis, false);
    return size;
}
