#include "tables/inferred/piece.h"

/*
 * After this many instructions a piece ends at the first padding that no branch crosses, or else
 * after twice as many. A long branch leads to the function's cold part, far away, and is ignored.
 */
#define PIECE_NODES 16384U
#define MAX_BRANCH_BYTES 32768
#define FUNCTION_ALIGNMENT 16

void piece_clear(struct piece *piece)
{
    g_free(piece->nodes);
}

/* Two instructions in three repeat a recent one, and comparing is far quicker than decoding. */
static void decode_node(struct piece *piece, const struct arch *arch, struct flow_node *node)
{
    struct span rest = span_from(piece->code.span, node->offset);
    uint32_t hash = (uint32_t)span_uint(rest, 0, 4) * 0x9e3779b1U;
    uint32_t *recent = &piece->recent[hash >> (32 - PIECE_RECENT_BITS)];
    const struct flow_node *twin = *recent < piece->count ? &piece->nodes[*recent] : NULL;
    /* Where a run of traps ends depends on the bytes after it. */
    if (twin && twin->instruction.flow != FLOW_TRAP &&
        span_starts_with(
            rest, (struct span){piece->code.span.bytes + twin->offset, twin->instruction.size}))
        node->instruction = twin->instruction;
    else
        node->instruction = arch->decode(rest);
    *recent = piece->count;
}

/* The node at @offset, of the @count from @index on. */
static uint32_t search(const struct piece *piece, uint64_t offset, uint32_t index, uint32_t count)
{
    for (; count > 1; count -= count / 2)
        if (piece->nodes[index + count / 2].offset <= offset)
            index += count / 2;
    return piece->nodes[index].offset == offset ? index : NO_NODE;
}

uint32_t piece_node_at(const struct piece *piece, uint64_t offset)
{
    return offset < piece->code.span.size ? search(piece, offset, 0, piece->count) : NO_NODE;
}

/* Most targets are near, and no more instructions away than they are bytes. */
static uint32_t find_target(const struct piece *piece, uint32_t index)
{
    int64_t distance = piece->nodes[index].instruction.distance;
    uint64_t offset = piece->nodes[index].offset + distance;
    if (offset >= piece->code.span.size)
        return NO_NODE;
    uint32_t first = MAX(index + MIN(distance, 0), 0);
    uint32_t last = MIN(index + MAX(distance, 0), piece->count - 1);
    return search(piece, offset, first, last - first + 1);
}

bool follows_trap_padding(const struct piece *piece, const struct flow_node *node)
{
    return node > piece->nodes && node[-1].instruction.flow == FLOW_TRAP &&
           (piece->code.elf_vaddr + node->offset) % FUNCTION_ALIGNMENT == 0;
}

static void link_targets(struct piece *piece)
{
    for (uint32_t i = 0; i < piece->count; i++) {
        struct flow_node *node = &piece->nodes[i];
        if (!node->instruction.is_direct || (node->target = find_target(piece, i)) == NO_NODE)
            continue;
        struct flow_node *target = &piece->nodes[node->target];
        if (node->instruction.flow == FLOW_CALL)
            target->is_called = true;
        else if (node->instruction.flow == FLOW_JUMP && follows_trap_padding(piece, target))
            node->is_tail_call = true;
        else
            target->is_jumped_to = true;
    }
}

static void decode_nodes(struct piece *piece, const struct arch *arch, struct region code,
                         size_t enough_nodes)
{
    uint32_t most = MIN(code.span.size, 2 * enough_nodes);
    if (piece->capacity < most) {
        g_free(piece->nodes);
        piece->capacity = MAX(most, 2 * piece->capacity);
        piece->nodes = g_new(struct flow_node, piece->capacity);
    }
    piece->code = code;
    piece->count = 0;
    int64_t offset = 0, branched_offset = 0;
    for (bool ended = false; offset < (int64_t)code.span.size && piece->count < most;
         piece->count++) {
        struct flow_node *node = &piece->nodes[piece->count];
        memset(node, 0, offsetof(struct flow_node, state));
        node->offset = offset;
        node->target = NO_NODE;
        node->implied_depth = DEPTH_UNKNOWN;
        decode_node(piece, arch, node);
        if (ended && is_filler(node) && piece->count >= enough_nodes && offset > branched_offset)
            break;
        if (node->instruction.flow == FLOW_BRANCH && node->instruction.distance < MAX_BRANCH_BYTES)
            branched_offset = MAX(branched_offset, offset + node->instruction.distance);
        ended = !instruction_goes_on(&node->instruction);
        offset += node->instruction.size;
    }
    piece->code.span = span_slice(code.span, 0, offset);
    link_targets(piece);
}

void piece_decode(struct piece *piece, const struct arch *arch, struct region code)
{
    decode_nodes(piece, arch, code, PIECE_NODES);
}

void piece_decode_whole(struct piece *piece, const struct arch *arch, struct region code)
{
    decode_nodes(piece, arch, code, code.span.size);
}
