#include "report/call_tree.h"

#include "report/spread.h"

#include <string.h>

struct named_frame {
    const char *name;
    uint32_t flags, frame;
};

static int compare_frames(const void *left, const void *right)
{
    const struct named_frame *a = left, *b = right;
    return strcmp(a->name, b->name) ?: (int)a->flags - (int)b->flags ?: (int)(a->frame - b->frame);
}

/* Each frame's place in alphabetical order, from 1. */
static uint32_t *rank_frames(const struct view *view)
{
    uint32_t count = view->frames->len, *ranks = g_new(uint32_t, count);
    g_autofree struct named_frame *frames = g_new(struct named_frame, count);
    for (uint32_t i = 0; i < count; i++)
        frames[i] = (struct named_frame){view_frame_name(view, i), view_frame(view, i)->flags, i};
    if (count)
        qsort(frames, count, sizeof(*frames), compare_frames);
    for (uint32_t i = 0; i < count; i++)
        ranks[frames[i].frame] = i + 1;
    return ranks;
}

/*
 * A merge sort in which each path knows where it leaves the last one that was put out. Of two, the
 * one that leaves it later comes first, so few comparisons read any frames, and no frame that two
 * paths share is read twice.
 */
struct path_sorter {
    const uint32_t *frames, *ranks;
    struct sorted_path *spare;
};

static uint32_t rank_at(const struct path_sorter *sorter, const struct sorted_path *path,
                        uint32_t depth)
{
    return depth < path->frames.length ? sorter->ranks[sorter->frames[path->frames.first + depth]]
                                       : 0;
}

/* The one that comes second is left knowing where it leaves the first. */
static bool comes_first(const struct path_sorter *sorter, struct sorted_path *a,
                        struct sorted_path *b)
{
    if (a->shared != b->shared)
        return a->shared > b->shared;
    if (a->next_rank != b->next_rank)
        return a->next_rank < b->next_rank;

    const uint32_t *a_frames = sorter->frames + a->frames.first,
                   *b_frames = sorter->frames + b->frames.first;
    uint32_t shared = a->shared + 1, depth = MIN(a->frames.length, b->frames.length);
    while (shared < depth && a_frames[shared] == b_frames[shared])
        shared++;
    uint32_t a_rank = rank_at(sorter, a, shared), b_rank = rank_at(sorter, b, shared);
    struct sorted_path *second = a_rank < b_rank ? b : a;
    second->shared = shared;
    second->next_rank = MAX(a_rank, b_rank);
    return second == b;
}

static void sort_paths(const struct path_sorter *sorter, struct sorted_path *paths, size_t count)
{
    if (count == 1)
        paths->next_rank = rank_at(sorter, paths, 0);
    if (count <= 1)
        return;
    size_t half = count / 2;
    sort_paths(sorter, paths, half);
    sort_paths(sorter, paths + half, count - half);
    struct sorted_path *a = memcpy(sorter->spare, paths, half * sizeof(*paths)), *a_end = a + half;
    for (struct sorted_path *b = paths + half, *end = paths + count; a < a_end; paths++)
        *paths = b == end || comes_first(sorter, a, b) ? *a++ : *b++;
}

struct sorted_path *paths_sorted(const struct view *view)
{
    uint32_t count = view->paths->len;
    struct sorted_path *paths = g_new(struct sorted_path, count);
    for (uint32_t i = 0; i < count; i++)
        paths[i] = (struct sorted_path){i, g_array_index(view->paths, struct word_run, i), 0, 0};
    g_autofree uint32_t *ranks = rank_frames(view);
    g_autofree struct sorted_path *spare = g_new(struct sorted_path, count / 2);
    sort_paths(&(struct path_sorter){(uint32_t *)view->path_frames->data, ranks, spare}, paths,
               count);
    return paths;
}

/* A node whose children are still to be found, among the sorted paths from `first` to `end`. */
struct open_node {
    struct call_node node;
    uint32_t first, end;
};

static int largest_first(const void *left, const void *right, G_GNUC_UNUSED void *context)
{
    int64_t a = tally_size(&((const struct open_node *)left)->node.total);
    int64_t b = tally_size(&((const struct open_node *)right)->node.total);
    return (a < b) - (a > b);
}

/* Pushes the nodes at @depth below @parent, so that the largest comes off @stack first. */
static void push_children(const struct view *view, const struct sorted_path *paths,
                          struct open_node parent, uint32_t depth, int64_t min_size, GArray *stack)
{
    g_autoptr(GArray) children = array_of(struct open_node);
    autoptr(spread) spread = spread_new(view, 1);
    for (uint32_t i = parent.first; i < parent.end;) {
        if (paths[i].frames.length <= depth) {
            i++;
            continue;
        }
        struct open_node child = {
            {.frame = view_path(view, paths[i].path)[depth], .depth = depth}, i, 0};
        if (paths[i].frames.length == depth + 1)
            child.node.self = *view_tally(view, paths[i].path);
        do {
            tally_add(&child.node.total, view_tally(view, paths[i].path));
            if (spread)
                spread_add(spread, 0, paths[i].path);
        } while (++i < parent.end && paths[i].shared > depth);
        spread_take(spread, 0, &child.node.total);
        child.end = i;
        if (tally_size(&child.node.total) >= min_size)
            g_array_append_val(children, child);
    }
    g_array_sort_with_data(children, largest_first, NULL);

    int64_t offset = parent.node.offset;
    guint top = g_array_set_size(stack, stack->len + children->len)->len;
    for (guint i = 0; i < children->len; i++) {
        struct open_node *child = &g_array_index(children, struct open_node, i);
        child->node.offset = offset;
        child->node.only_child = children->len == 1;
        child->node.last_child = i + 1 == children->len;
        offset += tally_size(&child->node.total);
        g_array_index(stack, struct open_node, --top) = *child;
    }
}

GArray *call_tree(const struct view *view, int64_t min_size)
{
    g_autofree struct sorted_path *paths = paths_sorted(view);
    g_autoptr(GArray) stack = array_of(struct open_node);
    GArray *nodes = array_of(struct call_node);
    push_children(view, paths, (struct open_node){.end = view->paths->len}, 0, min_size, stack);
    while (stack->len) {
        struct open_node open = g_array_index(stack, struct open_node, stack->len - 1);
        g_array_set_size(stack, stack->len - 1);
        g_array_append_val(nodes, open.node);
        push_children(view, paths, open, open.node.depth + 1, min_size, stack);
    }
    return nodes;
}
