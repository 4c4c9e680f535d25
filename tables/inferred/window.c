/*
 * Which part of a long stretch of code to infer for one address. Nothing says where its functions
 * start, so a window around the address is decoded, and only the whole functions in the middle are
 * taken.
 */
#include "tables/builder/sources.h"
#include "tables/inferred/flow.h"

/* A window doubles until the address has a function's start on each side. */
#define FIRST_RADIUS_BYTES (4U << 10)
/* Code near an address may be asked for next. With many addresses, that is not worth its time. */
#define ALL_RADII_BYTES (256U << 10)
#define LEAST_RADIUS_BYTES 512U
#define LAST_RADIUS_BYTES (256U << 10)
/* Decoding from the middle of an instruction falls into step long before this. */
#define UNSETTLED_BYTES 128
#define WINDOW_ALIGNMENT 16

static struct region region_between(struct region code, uint64_t start_vaddr, uint64_t end_vaddr)
{
    return (struct region){
        start_vaddr, span_slice(code.span, start_vaddr - code.elf_vaddr, end_vaddr - start_vaddr)};
}

static uint64_t end_of(struct region code)
{
    return code.elf_vaddr + code.span.size;
}

static struct region window_around(struct region gap, uint64_t elf_vaddr, uint32_t radius)
{
    uint64_t distance = (elf_vaddr - gap.elf_vaddr) & -(uint64_t)WINDOW_ALIGNMENT;
    return region_between(gap, gap.elf_vaddr + distance - MIN(distance, radius),
                          gap.elf_vaddr + MIN(distance + radius, gap.span.size));
}

/* For each node: how many more of the jumps within functions pass over it than over the last. */
static int32_t *count_crossings(const struct piece *piece)
{
    int32_t *changes = g_new0(int32_t, piece->count + 1);
    for (uint32_t i = 0; i < piece->count; i++) {
        const struct flow_node *node = &piece->nodes[i];
        if (node->target != NO_NODE && !piece->nodes[node->target].starts_function) {
            changes[MIN(i, node->target) + 1]++;
            changes[MAX(i, node->target) + 1]--;
        }
    }
    return changes;
}

/* Nodes of a window. */
struct cuts {
    uint32_t first, end;
};

/* The outermost sure starts on each side of @elf_vaddr, or the gap's own ends; else NO_NODE. */
static struct cuts find_cuts(const struct piece *piece, struct region gap, uint64_t elf_vaddr)
{
    struct cuts cuts = {piece->code.elf_vaddr == gap.elf_vaddr ? 0 : NO_NODE, NO_NODE};
    g_autofree int32_t *changes = count_crossings(piece);
    int32_t crossings = 0;
    for (uint32_t i = 0; i < piece->count; i++) {
        const struct flow_node *node = &piece->nodes[i];
        crossings += changes[i];
        if (crossings || !node->surely_starts_function || node->offset < UNSETTLED_BYTES)
            continue;
        if (piece->code.elf_vaddr + node->offset > elf_vaddr)
            cuts.end = i;
        else
            cuts.first = MIN(cuts.first, i);
    }
    if (end_of(piece->code) == end_of(gap))
        cuts.end = piece->count;
    return cuts;
}

static uint64_t vaddr_of_node(const struct piece *piece, uint32_t index)
{
    return index < piece->count ? piece->code.elf_vaddr + piece->nodes[index].offset
                                : end_of(piece->code);
}

static void list_exits(const struct piece *piece, struct cuts cuts, GArray *exits)
{
    for (uint32_t i = cuts.first; i < cuts.end; i++) {
        const struct flow_node *node = &piece->nodes[i];
        struct region target = {vaddr_of_node(piece, i) + node->instruction.distance, {.size = 1}};
        if (node->instruction.is_direct && node->instruction.flow != FLOW_CALL &&
            node->target == NO_NODE)
            g_array_append_val(exits, target);
    }
}

/* Leaves in @piece the window that they are counted in. */
static struct cuts functions_around(const struct row_set *rows, struct piece *piece,
                                    struct region gap, uint64_t elf_vaddr, uint32_t radius)
{
    struct cuts cuts = {NO_NODE, NO_NODE};
    for (; radius <= LAST_RADIUS_BYTES && (cuts.first == NO_NODE || cuts.end == NO_NODE);
         radius *= 2) {
        piece_decode_whole(piece, rows->arch, window_around(gap, elf_vaddr, radius));
        flow_analyze(piece, rows);
        cuts = find_cuts(piece, gap, elf_vaddr);
    }
    return (struct cuts){cuts.first == NO_NODE ? 0 : cuts.first, MIN(cuts.end, piece->count)};
}

static void append_region(GArray *list, struct region code, uint64_t start_vaddr,
                          uint64_t end_vaddr)
{
    struct region part = region_between(code, start_vaddr, end_vaddr);
    if (part.span.size)
        g_array_append_val(list, part);
}

void part_unread(const struct row_set *rows, const GArray *unread, const GArray *addresses,
                 const struct unread_parts *parts)
{
    __attribute__((cleanup(piece_clear))) struct piece piece = {0};
    uint32_t radius = FIRST_RADIUS_BYTES;
    while (radius > LEAST_RADIUS_BYTES && (uint64_t)radius * addresses->len > ALL_RADII_BYTES)
        radius /= 2;
    for (unsigned i = 0, next = 0; i < unread->len; i++) {
        struct region gap = g_array_index(unread, struct region, i);
        for (; next < addresses->len; next++) {
            uint64_t elf_vaddr = g_array_index(addresses, struct region, next).elf_vaddr;
            if (elf_vaddr >= end_of(gap))
                break;
            if (elf_vaddr < gap.elf_vaddr)
                continue;
            struct cuts cuts = functions_around(rows, &piece, gap, elf_vaddr, radius);
            uint64_t start_vaddr = vaddr_of_node(&piece, cuts.first);
            uint64_t end_vaddr = vaddr_of_node(&piece, cuts.end);
            append_region(parts->rest, gap, gap.elf_vaddr, start_vaddr);
            append_region(parts->wanted, gap, start_vaddr, end_vaddr);
            list_exits(&piece, cuts, parts->exits);
            gap = region_between(gap, end_vaddr, end_of(gap));
        }
        append_region(parts->rest, gap, gap.elf_vaddr, end_of(gap));
    }
}
