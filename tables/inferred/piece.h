/*
 * A piece of code that has no CFI, decoded: one node for each instruction, linked by its direct
 * calls, branches and jumps. flow.h fills in the rest of each node.
 */
#pragma once

#include "tables/inferred/frame_state.h"

#define NO_NODE UINT32_MAX
#define PIECE_RECENT_BITS 12

struct flow_node {
    uint32_t offset; /* in the piece */
    uint32_t target; /* the node that a direct call, branch or jump leads to */
    struct instruction instruction;
    bool is_called;
    bool is_jumped_to; /* other than by a tail call */
    bool is_tail_call;

    bool starts_function;
    bool surely_starts_function; /* by signs that do not depend on the code before it */
    bool is_waiting;
    /* If the code from here is to return: must the frame pointer point to a frame record, */
    bool implies_record;
    /* how deep must the stack pointer be, and given that, where is the caller's frame pointer? */
    int32_t implied_depth;
    place implied_fp;
    /* Which start reached it, counted from 1. Only with one is the state set. */
    uint32_t origin;
    struct frame_state state;
    uint32_t next_waiting;
};

/* Start with a zeroed one. It is used for one piece after another, which saves allocations. */
struct piece {
    struct region code;
    struct flow_node *nodes;
    uint32_t count;

    uint32_t capacity;
    /* By a hash of an instruction's first bytes: the last node that may have had the same. */
    uint32_t recent[1 << PIECE_RECENT_BITS];
};

/* Decodes a start of @code, which is not empty. piece->code says how much. */
void piece_decode(struct piece *piece, const struct arch *arch, struct region code);
/* The same for all of @code, at a hundred bytes of memory for each of its bytes. */
void piece_decode_whole(struct piece *piece, const struct arch *arch, struct region code);
void piece_clear(struct piece *piece);

/* NO_NODE unless an instruction starts @offset bytes into the piece. */
uint32_t piece_node_at(const struct piece *piece, uint64_t offset);

/* Traps pad the space between functions, but never a loop or a label. */
bool follows_trap_padding(const struct piece *piece, const struct flow_node *node);

static inline bool is_filler(const struct flow_node *node)
{
    return node->instruction.flow == FLOW_PADDING || node->instruction.flow == FLOW_TRAP;
}
