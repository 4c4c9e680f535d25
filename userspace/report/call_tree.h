/*
 * The call tree of a view.
 *
 * Once paths are sorted, each node of the tree is a range of them, so only the nodes that are large
 * enough to show are ever made: a few thousand, where the whole tree has millions.
 */
#pragma once

#include "report/view.h"

struct sorted_path {
    uint32_t path;
    struct word_run frames; /* in view->path_frames */
    uint32_t shared;        /* how many of them it has in common with the path before */
    uint32_t next_rank;     /* the alphabetical place of its frame after those; 0 if it has none */
};

/* Each of the view's paths, in alphabetical order, each before those that continue it. */
struct sorted_path *paths_sorted(const struct view *view);

/* The frames of paths[@place], for a caller that goes through them in order. */
static inline const uint32_t *sorted_frames(const struct view *view,
                                            const struct sorted_path *paths, uint32_t place)
{
    word_run_prefetch(paths[MIN(place + 8, view->paths->len - 1)].frames, view->path_frames);
    return &g_array_index(view->path_frames, uint32_t, paths[place].frames.first);
}

struct call_node {
    uint32_t frame;
    uint32_t depth;
    int64_t offset; /* the size of all that lies to its left in a flame graph */
    struct tally total, self;
    bool only_child, last_child; /* among the nodes that are kept */
};

/* struct call_node: those of at least @min_size, each before its children, largest child first. */
GArray *call_tree(const struct view *view, int64_t min_size);
