#include "report/call_tree.h"

#include <string.h>

static GArray *numbers_below(uint32_t count)
{
    GArray *numbers = g_array_set_size(array_of(uint32_t), count);
    for (uint32_t i = 0; i < count; i++)
        g_array_index(numbers, uint32_t, i) = i;
    return numbers;
}

static int compare_frames(const void *left, const void *right, void *view_pointer)
{
    const struct view *view = view_pointer;
    uint32_t a = *(const uint32_t *)left, b = *(const uint32_t *)right;
    return strcmp(view_frame_name(view, a), view_frame_name(view, b))
               ?: (int)view_frame(view, a)->flags - (int)view_frame(view, b)->flags;
}

struct path_order {
    const struct view *view;
    const uint32_t *frame_ranks;
};

static int compare_paths(const void *left, const void *right, void *context)
{
    const struct path_order *order = context;
    uint32_t a = *(const uint32_t *)left, b = *(const uint32_t *)right;
    const uint32_t *a_frames = view_path(order->view, a), *b_frames = view_path(order->view, b);
    uint32_t a_depth = view_depth(order->view, a), b_depth = view_depth(order->view, b);
    for (uint32_t i = 0; i < MIN(a_depth, b_depth); i++)
        if (a_frames[i] != b_frames[i])
            return order->frame_ranks[a_frames[i]] < order->frame_ranks[b_frames[i]] ? -1 : 1;
    return (int)a_depth - (int)b_depth;
}

GArray *paths_sorted(const struct view *view)
{
    g_autoptr(GArray) frames = numbers_below(view->frames->len);
    g_array_sort_with_data(frames, compare_frames, (void *)view);
    g_autofree uint32_t *ranks = g_new(uint32_t, frames->len);
    for (uint32_t i = 0; i < frames->len; i++)
        ranks[g_array_index(frames, uint32_t, i)] = i;

    GArray *paths = numbers_below(view->paths->len);
    g_array_sort_with_data(paths, compare_paths, &(struct path_order){view, ranks});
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
static void push_children(const struct view *view, const uint32_t *paths, struct open_node parent,
                          uint32_t depth, int64_t min_size, GArray *stack)
{
    g_autoptr(GArray) children = array_of(struct open_node);
    for (uint32_t i = parent.first; i < parent.end;) {
        if (view_depth(view, paths[i]) <= depth) {
            i++;
            continue;
        }
        struct open_node child = {
            {.frame = view_path(view, paths[i])[depth], .depth = depth}, i, 0};
        if (view_depth(view, paths[i]) == depth + 1)
            child.node.self = *view_tally(view, paths[i]);
        for (; i < parent.end && view_path(view, paths[i])[depth] == child.node.frame; i++)
            tally_add(&child.node.total, view_tally(view, paths[i]));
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
    g_autoptr(GArray) sorted = paths_sorted(view);
    const uint32_t *paths = (const uint32_t *)sorted->data;
    g_autoptr(GArray) stack = array_of(struct open_node);
    GArray *nodes = array_of(struct call_node);
    push_children(view, paths, (struct open_node){.end = sorted->len}, 0, min_size, stack);
    while (stack->len) {
        struct open_node open = g_array_index(stack, struct open_node, stack->len - 1);
        g_array_set_size(stack, stack->len - 1);
        g_array_append_val(nodes, open.node);
        push_children(view, paths, open, open.node.depth + 1, min_size, stack);
    }
    return nodes;
}
