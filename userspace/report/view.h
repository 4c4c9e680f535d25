/*
 * A view is a profile as people read it: paths of named frames, outermost first, with weights.
 *
 * Addresses are gone, inlined frames are spelled out, and filters have been applied. Every name is
 * printable, so a format needs only to escape its own syntax. A function is its name, whatever
 * binary it is in, which lets one view hold two profiles to compare. Every report starts here.
 */
#pragma once

#include "profile/intern.h"
#include "profile/profile.h"
#include "report/groups.h"

/* report/page/shape.js has the same numbers. */
enum view_flag {
    VIEW_KERNEL = 1,
    VIEW_JIT = 2,
    VIEW_INLINED = 4,
    VIEW_GUESSED = 8,
    /* These two are no functions. They come before the outermost one. */
    VIEW_STOP = 16,  /* why the stack is incomplete */
    VIEW_GROUP = 32, /* the process, or whatever the view is grouped by */
};

struct tally {
    int64_t weight[SIDE_COUNT];
    int64_t count;   /* of samples */
    double variance; /* of the difference between the weights: from sampling, or see spread.h */
};

struct view_function {
    uint32_t name;   /* in view->strings */
    uint32_t flags;  /* all but inlined and guessed */
    uint32_t binary; /* the file's base name, or "(several)" */
};

struct view_frame {
    uint32_t function;
    uint32_t flags;
    uint32_t location; /* with keep_locations, in the profile; with keep_sites, in view->sites */
};

/* A line of source. Either part may be 0. */
struct view_site {
    uint32_t file; /* in view->strings */
    uint32_t line;
};

/* The samples that have one stack, one set of labels and one group. */
struct view_entry {
    uint32_t side, stack, labels;
    uint32_t source; /* of the root's group */
    uint32_t path;   /* INTERN_NONE if filtered out */
    struct tally tally;
};

/* All zero is the default. */
struct view_options {
    const char *root; /* the grouping that becomes the first frame, or NULL */
    GRegex *focus;    /* keep only stacks with a function that matches */
    GRegex *ignore;   /* drop those */
    bool no_inline;
    bool no_kernel; /* but a stack with no user frames stays as it is */
    bool lines;     /* each source line is a function of its own */
    bool inverted;  /* after the root, paths run from the leaf outwards */
    bool keep_locations;
    bool keep_sites; /* each source line is a frame of its own, but not a function */
    /* For each stack of a side's profile, the one to show in its place; or NULL. */
    const uint32_t *stacks[SIDE_COUNT];
};

struct view_side {
    const struct profile *profile;
    GArray *samples;        /* uint32_t: positions in the profile */
    GArray *sample_entries; /* uint32_t: the entry of each */
    double scale;           /* after the mean of the runs has been taken */
    uint32_t runs;
    /* Before --focus and --ignore, so that they do not change any share. */
    int64_t whole_weight;
    int64_t whole_count;
    int64_t incomplete_weight;
};

struct view {
    struct view_options options;
    /* Has both sides, and so leaves out what differs between runs: IDs, inlining, name suffixes. */
    bool comparing;
    struct view_side sides[SIDE_COUNT];
    struct tally shown; /* the sum of all paths */

    struct string_set strings;
    GArray *functions;   /* struct view_function */
    GArray *frames;      /* struct view_frame */
    GArray *sites;       /* struct view_site */
    GArray *paths;       /* struct word_run, in path_frames */
    GArray *path_frames; /* uint32_t: a frame */
    GArray *tallies;     /* struct tally, for each path */
    /* double: for each path, its weight in each run of each side. NULL unless runs are repeated. */
    GArray *run_weights;
    GArray *entries; /* struct view_entry */

    struct intern_index function_index, frame_index, site_index, path_index;
    GHashTable *file_of_build; /* when comparing: the first base name seen for each build ID */
};

/* view_builder.h fills one from profiles. */
struct view *view_new_empty(const struct view_options *options);
void view_free(struct view *view);
AUTOPTR_DEFINE(view, view_free)

/* These return the position of an equal entry if there is one. */
uint32_t view_add_text(struct view *view, const char *untrusted);
uint32_t view_add_frame(struct view *view, struct view_function function, uint32_t location);
uint32_t view_add_site(struct view *view, struct view_site site);
/* A frame that is no function. */
uint32_t view_add_marker(struct view *view, const char *untrusted, uint32_t flags);

#define view_function(view, i) (&g_array_index((view)->functions, struct view_function, i))
#define view_frame(view, i) (&g_array_index((view)->frames, struct view_frame, i))
#define view_site(view, i) (&g_array_index((view)->sites, struct view_site, i))
#define view_tally(view, path) (&g_array_index((view)->tallies, struct tally, path))
#define view_entry(view, i) (&g_array_index((view)->entries, struct view_entry, i))
#define view_depth(view, path) (g_array_index((view)->paths, struct word_run, path).length)

static inline uint32_t view_runs(const struct view *view)
{
    return view->sides[BEFORE].runs + view->sides[AFTER].runs;
}

/* Never empty. */
static inline const uint32_t *view_path(const struct view *view, uint32_t path)
{
    uint32_t first = g_array_index(view->paths, struct word_run, path).first;
    return &g_array_index(view->path_frames, uint32_t, first);
}

static inline const char *view_string(const struct view *view, uint32_t id)
{
    return view->strings.strings->pdata[id];
}

static inline const char *view_frame_name(const struct view *view, uint32_t frame)
{
    return view_string(view, view_function(view, view_frame(view, frame)->function)->name);
}

static inline bool frame_is_code(uint32_t flags)
{
    return !(flags & (VIEW_STOP | VIEW_GROUP));
}

/* @weight as a percentage of all that the side holds. */
static inline double view_percent(const struct view *view, enum side side, int64_t weight)
{
    int64_t whole = view->sides[side].whole_weight;
    return whole ? 100.0 * (double)weight / (double)whole : 0;
}

static inline void tally_add(struct tally *sum, const struct tally *more)
{
    sum->weight[BEFORE] += more->weight[BEFORE];
    sum->weight[AFTER] += more->weight[AFTER];
    sum->count += more->count;
    sum->variance += more->variance;
}

/* How much room a thing deserves. With both sides, what vanished stays visible. */
static inline int64_t tally_size(const struct tally *tally)
{
    return tally->weight[BEFORE] + tally->weight[AFTER];
}

static inline int64_t tally_change(const struct tally *tally)
{
    return tally->weight[AFTER] - tally->weight[BEFORE];
}

/* A diff tests thousands of functions, so two standard deviations would not do. */
#define NOISE_DEVIATIONS 3

static inline bool tally_is_noise(const struct tally *tally)
{
    double change = (double)tally_change(tally) / NOISE_DEVIATIONS;
    return change * change <= tally->variance;
}

/* By more than @percent, and beyond noise. */
static inline bool tally_grew_by(const struct tally *tally, double percent)
{
    return 100 * (double)tally_change(tally) > percent * (double)tally->weight[BEFORE] &&
           !tally_is_noise(tally);
}
