#include "top/browser.h"

#include "profile/filter.h"
#include "report/display_names.h"
#include "report/view_builder.h"

static void row_clear(void *data)
{
    g_free(((struct row *)data)->name);
}

struct browser *browser_new(enum label_key by)
{
    struct browser *browser = g_new0(struct browser, 1);
    browser->by = by;
    for (enum pane pane = 0; pane < PANE_COUNT; pane++) {
        browser->lists[pane].rows = array_of(struct row);
        g_array_set_clear_func(browser->lists[pane].rows, row_clear);
    }
    browser->focus = PANE_FUNCTIONS;
    browser->trail = g_ptr_array_new_with_free_func(g_free);
    return browser;
}

static void drop_profile(struct browser *browser)
{
    g_clear_pointer(&browser->view, view_free);
    g_clear_pointer(&browser->groups, g_array_unref);
    g_clear_pointer(&browser->profile, profile_free);
}

void browser_free(struct browser *browser)
{
    drop_profile(browser);
    for (enum pane pane = 0; pane < PANE_COUNT; pane++) {
        g_array_unref(browser->lists[pane].rows);
        g_free(browser->lists[pane].chosen);
    }
    g_ptr_array_unref(browser->trail);
    g_free(browser);
}

static void choose(struct list *list, char *name)
{
    g_free(list->chosen);
    list->chosen = name;
}

static void find_chosen(struct list *list)
{
    list->cursor = 0;
    for (unsigned i = 0; list->chosen && i < list->rows->len; i++)
        if (g_str_equal(list_row(list, i)->name, list->chosen))
            list->cursor = i;
}

static GArray *costs_to_list(const struct browser *browser)
{
    g_autoptr(GArray) costs = costs_of_functions(browser->view, browser->order);
    if (browser->trail->len == 0)
        return g_steal_pointer(&costs);
    const char *opened = browser->trail->pdata[browser->trail->len - 1];
    for (guint i = 0; i < costs->len; i++) {
        const struct function_cost *cost = &g_array_index(costs, struct function_cost, i);
        if (g_str_equal(cost->name, opened))
            return costs_of_callers(browser->view, cost->function);
    }
    return array_of(struct function_cost);
}

static void list_functions(struct browser *browser)
{
    if (!browser->view)
        return;
    struct list *list = &browser->lists[PANE_FUNCTIONS];
    g_autoptr(GArray) costs = costs_to_list(browser);
    g_array_set_size(list->rows, 0);
    for (guint i = 0; i < costs->len; i++) {
        const struct function_cost *cost = &g_array_index(costs, struct function_cost, i);
        struct row row = {g_strdup(cost->name), cost->binary, cost->self.weight[BEFORE],
                          cost->total.weight[BEFORE]};
        g_array_append_val(list->rows, row);
    }
    find_chosen(list);
}

static void view_chosen_process(struct browser *browser)
{
    unsigned cursor = browser->lists[PANE_PROCESSES].cursor;
    g_clear_pointer(&browser->view, view_free);
    browser->view =
        cursor == 0
            ? view_of(browser->profile, NULL)
            : view_new(g_array_index(browser->groups, struct group, cursor - 1).sides, NULL);
    list_functions(browser);
}

static char *row_name(const struct browser *browser, const struct group *group)
{
    const struct profile *profile = browser->profile;
    const GArray *samples = group->sides[BEFORE].samples;
    uint32_t set =
        profile_sample(profile, g_array_index(samples, uint32_t, samples->len - 1))->labels;
    const char *pod = labels_text(profile, set, LABEL_POD);
    if (browser->by != LABEL_PID || !*pod)
        return name_printable(group->name);
    g_autofree char *name = g_strdup_printf("%s in %s/%s", group->name,
                                            labels_text(profile, set, LABEL_NAMESPACE), pod);
    return name_printable(name);
}

void browser_show(struct browser *browser, struct profile *profile)
{
    drop_profile(browser);
    browser->profile = profile;
    g_autoptr(GArray) samples = profile_select(profile, NULL);
    browser->groups = groups_split((struct selection[SIDE_COUNT]){{profile, samples, 1}},
                                   label_info(browser->by)->name, false);

    struct list *list = &browser->lists[PANE_PROCESSES];
    g_array_set_size(list->rows, 0);
    g_array_append_vals(list->rows, &(struct row){.name = g_strdup("all processes")}, 1);
    for (guint i = 0; i < browser->groups->len; i++) {
        const struct group *group = &g_array_index(browser->groups, struct group, i);
        struct row row = {.name = row_name(browser, group), .total = group->weight};
        g_array_append_val(list->rows, row);
        list_row(list, 0)->total += group->weight;
    }
    find_chosen(list);
    view_chosen_process(browser);
}

void browser_move(struct browser *browser, int rows)
{
    struct list *list = &browser->lists[browser->focus];
    if (list->rows->len == 0)
        return;
    list->cursor = (unsigned)CLAMP((int64_t)list->cursor + rows, 0, list->rows->len - 1);
    choose(list, list->cursor ? g_strdup(list_row(list, list->cursor)->name) : NULL);
    if (browser->focus == PANE_PROCESSES)
        view_chosen_process(browser);
}

void browser_toggle_order(struct browser *browser)
{
    browser->order = browser->order == ORDER_SELF ? ORDER_TOTAL : ORDER_SELF;
    list_functions(browser);
}

void browser_open(struct browser *browser)
{
    struct list *list = &browser->lists[PANE_FUNCTIONS];
    if (browser->focus == PANE_FUNCTIONS && list->rows->len > 0) {
        g_ptr_array_add(browser->trail, g_strdup(list_row(list, list->cursor)->name));
        choose(list, NULL);
        list_functions(browser);
    }
    browser->focus = PANE_FUNCTIONS;
}

void browser_back(struct browser *browser)
{
    if (browser->trail->len == 0) {
        browser->focus = PANE_PROCESSES;
        return;
    }
    choose(&browser->lists[PANE_FUNCTIONS],
           g_ptr_array_steal_index(browser->trail, browser->trail->len - 1));
    list_functions(browser);
}
