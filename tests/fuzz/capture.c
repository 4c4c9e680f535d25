/* Reads a capture. Whatever is accepted must survive rewriting, merging and every report format. */
#include "profile/capture.h"
#include "profile/difference.h"
#include "profile/frame_choice.h"
#include "profile/merge.h"
#include "profile/wakers.h"
#include "report/format_table.h"
#include "report/unmatched.h"
#include "report/view_builder.h"

#include <stdlib.h>

static void write_all(const struct selection *sides, const struct view_options *options)
{
    static const char *const names[] = {"top", "tree", "folded",     "html",
                                        "svg", "dot",  "speedscope", "perf-script"};
    autoptr(view) view = view_new(sides, options);
    g_autoptr(FILE) sink = fopen("/dev/null", "w");
    struct report report = {
        .view = view, .title = "title", .stream = sink, .limit = -1, .terminal_columns = 80};
    for (size_t i = 0; i < G_N_ELEMENTS(names); i++) {
        const struct format *format =
            format_choose(names[i], NULL, view->comparing ? FORMAT_COMPARES : 0, NULL);
        if (format)
            format->write(&report);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    autoptr(profile) profile = capture_decode(bytes, size, NULL, NULL);
    if (!profile)
        return 0;

    autoptr(profile) copy = profile_new();
    profile_merge(copy, profile, &(struct profile_filter){.cgroup = "/", .since_ns = 2}, NULL);
    g_autoptr(GBytes) written = capture_encode(copy, false);
    autoptr(profile) again =
        capture_decode(g_bytes_get_data(written, NULL), g_bytes_get_size(written), NULL, NULL);
    if (!again || again->column_count != profile->column_count)
        abort();

    g_autoptr(GArray) keys = labels_keys(profile);
    const char *key =
        keys->len ? profile_string(profile, g_array_index(keys, string_id, size % keys->len))
                  : "absent";
    g_autofree char *where = g_strconcat(key, "=1", NULL);
    filter_check_names(profile, &(struct profile_filter){.where = (char *[]){where, NULL}}, "",
                       NULL);
    profile_drop_weightless(profile);
    profile_keep_frames(profile, (enum frame_choice)(size / 3 % (FRAMES_NATIVE + 1)));
    profile_join_wakers(profile);

    g_autoptr(GArray) samples = profile_select(profile, NULL);
    g_autoptr(GArray) samples_again = profile_select(again, NULL);
    struct selection sides[] = {{profile, samples, 1}, {size % 2 ? again : NULL, samples_again, 1}};
    bool is_difference = profile_is_difference(profile) || profile_is_difference(again);
    g_autoptr(GArray) fallen = profile_split_difference(profile, samples);
    if (is_difference)
        sides[AFTER] = (struct selection){profile, fallen, 1};
    const char *roots[] = {NULL, GROUP_BY_BINARY, label_info(size % LABEL_KEY_COUNT)->name, key};
    write_all(sides, &(struct view_options){.root = roots[size / 2 % G_N_ELEMENTS(roots)],
                                            .no_kernel = size % 3 == 0,
                                            .lines = size % 5 == 0,
                                            .keep_locations = true});
    return 0;
}
