/* What the writers of report/formats are given, and what they share. */
#pragma once

#include "profile/frame_choice.h"
#include "report/costs.h"
#include "report/source_folder.h"
#include "report/view.h"

/* What only the page uses. Any part may be absent. */
struct page_options {
    char *filters; /* untrusted: the options that chose its samples and frames */
    struct source_folder *source;
    enum frame_choice frames; /* the view's own */
    /* For each choice that the page can switch to, the view's option of this name. */
    uint32_t *stacks[FRAME_CHOICE_COUNT][SIDE_COUNT];
};

struct report {
    const struct view *view;
    const char *title; /* printable */
    const char *group; /* untrusted; NULL unless it is of one group */
    FILE *stream;      /* errors are left on it */

    enum cost_order order;
    int limit;          /* of functions; 0 for none, negative for the format's default */
    double min_percent; /* these two are of what the view shows */
    double min_edge_percent;
    const double *fail_above; /* the gate's percentage, or NULL */
    const char *build_id;     /* of the one binary that `profgen` is for */
    int terminal_columns;     /* 0 unless the stream is a terminal */
    bool color;
    struct page_options page;
};

void write_top(const struct report *report);
void write_tree(const struct report *report);
void write_folded(const struct report *report);
void write_html(const struct report *report);
void write_svg(const struct report *report);
void write_dot(const struct report *report);
void write_speedscope(const struct report *report);
void write_perf_script(const struct report *report);
void write_json(const struct report *report);
void write_profgen(const struct report *report);
void write_pprof(const struct report *report);

/* The title, a line about each profile, and a blank line. */
void write_heading(const struct report *report);
/* A name with its suffixes: `_[i]`, `_[j]`, `_[k]` and `_[?]`. */
GString *frame_with_suffixes(const struct view *view, uint32_t frame);
/* @percent of what the view shows. At least 1, so that nothing empty is drawn. */
int64_t report_threshold(const struct report *report, double percent);

/* For formats that repeat each frame very many times: its text, which @render makes once. */
struct rendered_frames {
    char *text;
    size_t *starts; /* one more than the frames */
};
struct rendered_frames *frames_rendered(const struct view *view,
                                        GString *(*render)(const struct view *view,
                                                           uint32_t frame));
void rendered_frames_free(struct rendered_frames *rendered);
AUTOPTR_DEFINE(rendered_frames, rendered_frames_free)

static inline size_t rendered_size(const struct rendered_frames *rendered, uint32_t frame)
{
    return rendered->starts[frame + 1] - rendered->starts[frame];
}

/*
 * Without these and the reading ahead of paths, a large `folded` report takes 25% longer, and
 * `perf-script` 80% (`tools/bench reports`). The first is for paths that are further ahead.
 */
PREFETCHER prefetch_rendered_starts(const struct rendered_frames *rendered, const uint32_t *frames,
                                    uint32_t count)
{
    for (uint32_t i = 0; i < count; i++)
        __builtin_prefetch(&rendered->starts[frames[i]]);
}

PREFETCHER prefetch_rendered(const struct rendered_frames *rendered, const uint32_t *frames,
                             uint32_t count)
{
    for (uint32_t i = 0; i < count; i++) {
        const size_t *start = &rendered->starts[frames[i]];
        __builtin_prefetch(rendered->text + start[0]);
        __builtin_prefetch(rendered->text + (start[0] + start[1]) / 2);
        __builtin_prefetch(rendered->text + start[1]);
    }
}

static inline void put_rendered(const struct rendered_frames *rendered, uint32_t frame,
                                FILE *stream)
{
    fwrite_unlocked(rendered->text + rendered->starts[frame], 1, rendered_size(rendered, frame),
                    stream);
}

/* A sample that the view shows. */
struct timed_sample {
    const struct profile_sample *sample;
    struct word_run path; /* in view->path_frames */
};

/* struct timed_sample, earliest first. */
GArray *samples_in_time_order(const struct view *view);

/* The frames of one of @samples, for a caller that goes through them in order. */
static inline const uint32_t *timed_frames(const struct view *view, const GArray *samples,
                                           guint place)
{
    const struct timed_sample *timed = (const struct timed_sample *)samples->data;
    word_run_prefetch(timed[MIN(place + 8, samples->len - 1)].path, view->path_frames);
    return &g_array_index(view->path_frames, uint32_t, timed[place].path.first);
}
