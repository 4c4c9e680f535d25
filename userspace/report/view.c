#include "report/view.h"

#include "report/display_names.h"

#include <stddef.h>

struct view *view_new_empty(const struct view_options *options)
{
    struct view *view = g_new0(struct view, 1);
    if (options)
        view->options = *options;
    string_set_init(&view->strings);
    view->functions = array_of(struct view_function);
    view->frames = array_of(struct view_frame);
    view->sites = array_of(struct view_site);
    view_add_site(view, (struct view_site){0});
    view->paths = array_of(struct word_run);
    view->path_frames = array_of(uint32_t);
    view->tallies = array_of(struct tally);
    view->entries = array_of(struct view_entry);
    view->file_of_build = g_hash_table_new(g_str_hash, g_str_equal);
    return view;
}

void view_free(struct view *view)
{
    for (enum side side = BEFORE; side < SIDE_COUNT && view->sides[side].profile; side++) {
        g_array_unref(view->sides[side].samples);
        g_array_unref(view->sides[side].sample_entries);
    }
    GArray *arrays[] = {view->functions,   view->frames,  view->sites,  view->paths,
                        view->path_frames, view->tallies, view->entries};
    for (size_t i = 0; i < G_N_ELEMENTS(arrays); i++)
        g_array_unref(arrays[i]);
    string_set_clear(&view->strings);
    intern_index_clear(&view->function_index);
    intern_index_clear(&view->frame_index);
    intern_index_clear(&view->site_index);
    intern_index_clear(&view->path_index);
    g_hash_table_unref(view->file_of_build);
    g_clear_pointer(&view->run_weights, g_array_unref);
    g_free(view);
}

uint32_t view_add_text(struct view *view, const char *untrusted)
{
    g_autofree char *text = name_printable(untrusted);
    return string_set_add(&view->strings, text);
}

uint32_t view_add_frame(struct view *view, struct view_function function, uint32_t location)
{
    struct view_frame frame = {.flags = function.flags, .location = location};
    function.flags &= ~(uint32_t)(VIEW_INLINED | VIEW_GUESSED);
    if (view->comparing)
        frame.flags = function.flags;
    frame.function = intern_row(&view->function_index, view->functions, &function,
                                offsetof(struct view_function, binary));
    if (view_function(view, frame.function)->binary != function.binary)
        view_function(view, frame.function)->binary = view_add_text(view, "(several)");
    return intern_row(&view->frame_index, view->frames, &frame, sizeof(frame));
}

uint32_t view_add_site(struct view *view, struct view_site site)
{
    return intern_row(&view->site_index, view->sites, &site, sizeof(site));
}

uint32_t view_add_marker(struct view *view, const char *untrusted, uint32_t flags)
{
    return view_add_frame(view, (struct view_function){view_add_text(view, untrusted), flags, 0},
                          0);
}
