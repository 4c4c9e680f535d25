#include "top/window.h"

#include "profile/frame_choice.h"
#include "profile/merge.h"
#include "record/memory_watch.h"

struct window {
    struct symbolize_options options;
    volatile sig_atomic_t closing;
    unsigned slice_count;
    GPtrArray *slices; /* struct profile, oldest first; the namer's while it runs */
    GThread *namer;
    struct profile *sum; /* atomic: what the namer leaves */
};

struct window *window_new(unsigned slice_count, const struct symbolize_options *options)
{
    struct window *window = g_new0(struct window, 1);
    window->options = *options;
    window->options.names_only = true;
    window->options.cancelled = &window->closing;
    window->slice_count = slice_count;
    window->slices = g_ptr_array_new_with_free_func((GDestroyNotify)profile_free);
    return window;
}

void window_free(struct window *window)
{
    window->closing = true;
    g_clear_pointer(&window->namer, g_thread_join);
    g_clear_pointer(&window->sum, profile_free);
    g_ptr_array_unref(window->slices);
    g_free(window);
}

static void *name_newest(void *context)
{
    struct window *window = context;
    GPtrArray *slices = window->slices;
    symbolize_profile(slices->pdata[slices->len - 1], &window->options);
    profile_keep_frames(slices->pdata[slices->len - 1], FRAMES_MIXED);
    struct profile *sum = profile_new();
    for (guint i = 0; i < slices->len; i++)
        profile_merge(sum, slices->pdata[i], NULL, NULL);
    g_atomic_pointer_set(&window->sum, sum);
    return NULL;
}

void window_advance(struct window *window, struct sampler *sampler)
{
    if (window->slices->len == window->slice_count)
        g_ptr_array_remove_index(window->slices, 0);
    /* The window shrinks to fit. Its sum needs as much again as its slices. */
    if (memory_is_half_spent(sampler))
        g_ptr_array_remove_range(window->slices, 0, MIN(window->slices->len, 2));
    g_ptr_array_add(window->slices, sampler_take(sampler));
    window->namer = g_thread_try_new("namer", name_newest, window, NULL);
    if (!window->namer)
        name_newest(window);
}

bool window_is_busy(const struct window *window)
{
    return window->namer || window->sum;
}

struct profile *window_collect(struct window *window)
{
    if (!g_atomic_pointer_get(&window->sum))
        return NULL;
    g_clear_pointer(&window->namer, g_thread_join);
    return g_steal_pointer(&window->sum);
}
