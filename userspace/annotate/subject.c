#include "annotate/subject.h"

#include "profile/intern.h"
#include "report/costs.h"
#include "report/display_names.h"
#include "report/view_builder.h"

#include <string.h>

#define LISTED_NAMES 6

enum likeness {
    UNLIKE,
    HAS_PART,
    HAS_NAME,
    SAME,
};

static enum likeness likeness_of(const char *name, const char *typed)
{
    if (g_str_equal(name, typed))
        return SAME;
    if (!strstr(name, typed))
        return UNLIKE;
    g_autofree char *plain = name_shortened(name);
    for (const char *at = plain; (at = strstr(at, typed)); at++) {
        char next = at[strlen(typed)];
        bool in_file = memchr(plain, ' ', (size_t)(at - plain)) && strchr(plain, '(') == NULL;
        if ((at == plain || strchr(":.#\\", at[-1])) && (!next || strchr("(< [", next)) && !in_file)
            return HAS_NAME;
    }
    return HAS_PART;
}

static char *choose_name(const struct view *view, const char *typed, GError **error)
{
    g_autoptr(GArray) costs = costs_of_functions(view, ORDER_TOTAL);
    g_autoptr(GPtrArray) likest = g_ptr_array_new();
    enum likeness best = HAS_PART;
    for (guint i = 0; i < costs->len; i++) {
        const char *name = g_array_index(costs, struct function_cost, i).name;
        enum likeness likeness = likeness_of(name, typed);
        if (likeness > best)
            g_ptr_array_set_size(likest, 0);
        if (likeness >= best && (likeness < SAME || !likest->len))
            g_ptr_array_add(likest, (char *)name);
        best = MAX(best, likeness);
    }
    if (likest->len == 1)
        return g_strdup(likest->pdata[0]);

    g_autoptr(GString) names = g_string_new(NULL);
    for (guint i = 0; i < MIN(likest->len, LISTED_NAMES); i++)
        g_string_append_printf(names, "%s'%s'", i ? ", " : "", (char *)likest->pdata[i]);
    if (likest->len)
        error_set(error, UNSPOOL_ERROR_FAILED, "%u functions match '%s'; name one: %s%s",
                  likest->len, typed, names->str, likest->len > LISTED_NAMES ? ", …" : "");
    else
        error_set(error, UNSPOOL_ERROR_FAILED,
                  "no sample is in a function called '%s'; `unspool report` lists them", typed);
    return NULL;
}

/* @owner is the frame that has the sample's self time. */
static void add_visits(struct subject *subject, const bool *is_subject, uint32_t number,
                       const struct profile_sample *sample, const struct view_frame *owner)
{
    const struct profile *profile = subject->profile;
    uint32_t known = subject->visits->len;
    bool met_owner = false;
    for (uint32_t depth = 0; depth < profile_stack(profile, sample->stack)->depth; depth++) {
        uint32_t at = profile_frames(profile, sample->stack)[depth];
        const struct profile_location *location = profile_location(profile, at);
        bool is_leaf = !met_owner && at == owner->location;
        met_owner |= is_leaf;
        uint32_t own = owner->flags & VIEW_INLINED ? 0 : location->line_count - 1;
        for (uint32_t i = 0; i < location->line_count; i++) {
            struct visit visit = {
                number, at, location->first_line + i, is_leaf, is_leaf && i == own, sample->weight};
            if (!is_subject[profile_line(profile, visit.line)->function])
                continue;
            g_array_append_val(subject->visits, visit);
            subject->self += visit.is_self ? sample->weight : 0;
        }
    }
    subject->total += subject->visits->len > known ? sample->weight : 0;
    subject->whole += sample->weight;
}

struct subject *subject_find(const struct profile *profile, const GArray *samples,
                             const char *typed, GError **error)
{
    autoptr(view) view = view_new((struct selection[SIDE_COUNT]){{profile, (GArray *)samples, 1}},
                                  &(struct view_options){.keep_locations = true});
    char *name = choose_name(view, typed, error);
    if (!name)
        return NULL;
    struct subject *subject = g_new(struct subject, 1);
    *subject = (struct subject){.profile = profile, .name = name, .visits = array_of(struct visit)};
    g_autofree bool *is_subject = g_new(bool, profile->functions->len);
    for (uint32_t i = 0; i < profile->functions->len; i++) {
        g_autofree char *shown =
            name_printable(profile_string(profile, profile_function(profile, i)->name));
        is_subject[i] = g_str_equal(shown, name);
    }
    g_autofree uint32_t *owners = costs_owner_depths(view);
    for (guint i = 0; i < samples->len; i++) {
        uint32_t entry = g_array_index(view->sides[BEFORE].sample_entries, uint32_t, i);
        uint32_t path = view_entry(view, entry)->path;
        add_visits(subject, is_subject, i,
                   profile_sample(profile, g_array_index(samples, uint32_t, i)),
                   view_frame(view, view_path(view, path)[owners[path]]));
    }
    return subject;
}

void subject_free(struct subject *subject)
{
    g_free(subject->name);
    g_array_unref(subject->visits);
    g_free(subject);
}
