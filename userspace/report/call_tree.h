/*
 * The call tree of a view.
 *
 * Once paths are sorted, each node of the tree is a range of them, so only the nodes that are large
 * enough to show are ever made: a few thousand, where the whole tree has millions.
 */
#pragma once

#include "report/view.h"

/* The view's paths as uint32_t, in alphabetical order, each before those that continue it. */
GArray *paths_sorted(const struct view *view);

struct call_node {
    uint32_t frame;
    uint32_t depth;
    int64_t offset; /* the size of all that lies to its left in a flame graph */
    struct tally total, self;
    bool only_child, last_child; /* among the nodes that are kept */
};

/* struct call_node: those of at least @min_size, each before its children, largest child first. */
GArray *call_tree(const struct view *view, int64_t min_size);
