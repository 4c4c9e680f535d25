#include "report/costs.h"

#include "report/allocations.h"
#include "report/spread.h"

#include <stddef.h>
#include <string.h>

#define LARGER_FIRST(a, b) (((a) < (b)) - ((a) > (b)))

struct ordering {
    const struct view *view;
    enum cost_order order;
};

/* A change that is beyond noise comes before any that is not, and those are all alike. */
static int larger_first(const struct view *view, const struct tally *a, const struct tally *b)
{
    if (!view->comparing)
        return LARGER_FIRST(tally_size(a), tally_size(b));
    return LARGER_FIRST(tally_is_noise(a) ? 0 : ABS(tally_change(a)),
                        tally_is_noise(b) ? 0 : ABS(tally_change(b)));
}

static int compare_functions(const void *left, const void *right, void *context)
{
    const struct ordering *ordering = context;
    const struct view *view = ordering->view;
    const struct function_cost *a = left, *b = right;
    int self = larger_first(view, &a->self, &b->self);
    int total = larger_first(view, &a->total, &b->total);
    int order = ordering->order == ORDER_SELF ? self ?: total : total ?: self;
    order = order ?: LARGER_FIRST(ABS(tally_change(&a->self)), ABS(tally_change(&b->self)));
    return order ?: strcmp(a->name, b->name);
}

/* Drops the entries of @costs, which has one for each function, that were never @met. */
static GArray *name_and_sort(const struct view *view, GArray *costs, const uint32_t *met,
                             enum cost_order order)
{
    guint kept = 0;
    for (uint32_t i = 0; i < costs->len; i++) {
        struct function_cost cost = g_array_index(costs, struct function_cost, i);
        cost.function = i;
        cost.name = view_string(view, view_function(view, i)->name);
        cost.binary = view_string(view, view_function(view, i)->binary);
        if (met[i] && frame_is_code(view_function(view, i)->flags))
            g_array_index(costs, struct function_cost, kept++) = cost;
    }
    g_array_set_size(costs, kept);
    g_array_sort_with_data(costs, compare_functions, &(struct ordering){view, order});
    return costs;
}

/* For each path, whether it is that of a wait. */
static bool *find_waits(const struct view *view)
{
    bool *waits = g_new0(bool, view->paths->len);
    for (guint i = 0; i < view->entries->len; i++) {
        const struct view_entry *entry = view_entry(view, i);
        if (entry->path != INTERN_NONE)
            waits[entry->path] |=
                labels_are_of_wait(view->sides[entry->side].profile, entry->labels);
    }
    return waits;
}

/* From glibc 2.41, nearly every call that blocks does so in these, so they tell nothing. */
static bool only_enters_kernel(const struct view *view, const struct view_frame *frame)
{
    static const char *const names[] = {"__syscall_cancel_arch", "__syscall_cancel_arch_end",
                                        "__internal_syscall_cancel", "__syscall_cancel", NULL};
    return frame->flags & VIEW_KERNEL ||
           g_strv_contains(names, view_string(view, view_function(view, frame->function)->name));
}

static uint32_t depth_that_waited(const struct view *view, uint32_t path)
{
    const uint32_t *frames = view_path(view, path);
    uint32_t leaf = view_depth(view, path) - 1, at = leaf;
    while (at && only_enters_kernel(view, view_frame(view, frames[at])))
        at--;
    bool is_user = !(view_frame(view, frames[at])->flags & (VIEW_KERNEL | VIEW_STOP | VIEW_GROUP));
    return is_user ? at : leaf;
}

/* The innermost language frame, or else the innermost function past the allocator. */
static uint32_t depth_that_allocated(const struct view *view, uint32_t path)
{
    const uint32_t *frames = view_path(view, path);
    uint32_t leaf = view_depth(view, path) - 1;
    for (uint32_t at = leaf + 1; at-- > 0;)
        if (view_frame(view, frames[at])->flags & VIEW_JIT)
            return at;
    bool is_innermost = true;
    for (uint32_t at = leaf + 1; at-- > 0;) {
        const struct view_frame *frame = view_frame(view, frames[at]);
        const char *name = view_string(view, view_function(view, frame->function)->name);
        if (frame->flags & VIEW_INLINED)
            continue;
        if (frame_is_code(frame->flags) && !passes_allocation_on(name, is_innermost))
            return at;
        is_innermost = false;
    }
    return leaf;
}

uint32_t *costs_owner_depths(const struct view *view)
{
    const struct profile *profile = view->sides[BEFORE].profile;
    bool is_heap = heap_interval_of(profile) && !profile->has_foreign_labels;
    g_autofree bool *waits = find_waits(view);
    uint32_t *depths = g_new(uint32_t, view->paths->len);
    for (uint32_t path = 0; path < view->paths->len; path++)
        depths[path] = is_heap       ? depth_that_allocated(view, path)
                       : waits[path] ? depth_that_waited(view, path)
                                     : view_depth(view, path) - 1;
    return depths;
}

GArray *costs_of_functions(const struct view *view, enum cost_order order)
{
    GArray *array = g_array_set_size(array_of(struct function_cost), view->functions->len);
    struct function_cost *costs = (struct function_cost *)array->data;
    g_autofree uint32_t *last_path = g_new0(uint32_t, view->functions->len);
    g_autofree uint32_t *owners = costs_owner_depths(view);
    autoptr(spread) totals = spread_new(view, array->len);
    autoptr(spread) selves = spread_new(view, array->len);
    for (uint32_t path = 0; path < view->paths->len; path++) {
        const uint32_t *frames = view_path(view, path);
        uint32_t function = 0;
        for (uint32_t i = 0; i < view_depth(view, path); i++) {
            function = view_frame(view, frames[i])->function;
            if (last_path[function] == path + 1)
                continue;
            tally_add(&costs[function].total, view_tally(view, path));
            if (totals)
                spread_add(totals, function, path);
            last_path[function] = path + 1;
        }
        function = view_frame(view, frames[owners[path]])->function;
        tally_add(&costs[function].self, view_tally(view, path));
        spread_add(selves, function, path);
    }
    for (uint32_t function = 0; totals && function < array->len; function++) {
        spread_take(totals, function, &costs[function].total);
        spread_take(selves, function, &costs[function].self);
    }
    return name_and_sort(view, array, last_path, order);
}

GArray *costs_of_callers(const struct view *view, uint32_t function)
{
    GArray *costs = g_array_set_size(array_of(struct function_cost), view->functions->len);
    g_autofree uint32_t *last_path = g_new0(uint32_t, view->functions->len);
    for (uint32_t path = 0; path < view->paths->len; path++) {
        const uint32_t *frames = view_path(view, path);
        for (uint32_t i = 1; i < view_depth(view, path); i++) {
            uint32_t caller = view_frame(view, frames[i - 1])->function;
            if (view_frame(view, frames[i])->function != function || last_path[caller] == path + 1)
                continue;
            tally_add(&g_array_index(costs, struct function_cost, caller).total,
                      view_tally(view, path));
            last_path[caller] = path + 1;
        }
    }
    return name_and_sort(view, costs, last_path, ORDER_TOTAL);
}

static int compare_calls(const void *left, const void *right)
{
    const struct call_cost *a = left, *b = right;
    return LARGER_FIRST(tally_size(&a->total), tally_size(&b->total));
}

GArray *costs_of_calls(const struct view *view, const bool *included)
{
    GArray *calls = array_of(struct call_cost);
    g_autoptr(GArray) last_path = array_of(uint32_t);
    struct intern_index index = {0};
    for (uint32_t path = 0; path < view->paths->len; path++) {
        const uint32_t *frames = view_path(view, path);
        struct call_cost call = {.caller = INTERN_NONE};
        for (uint32_t i = 0; i < view_depth(view, path); i++) {
            call.callee = view_frame(view, frames[i])->function;
            if (!included[call.callee]) {
                call.indirect = true;
                continue;
            }
            if (call.caller != INTERN_NONE) {
                uint32_t at =
                    intern_row(&index, calls, &call, offsetof(struct call_cost, indirect));
                if (at == last_path->len)
                    g_array_set_size(last_path, at + 1);
                struct call_cost *sum = &g_array_index(calls, struct call_cost, at);
                if (g_array_index(last_path, uint32_t, at) != path + 1)
                    tally_add(&sum->total, view_tally(view, path));
                g_array_index(last_path, uint32_t, at) = path + 1;
                sum->indirect |= call.indirect;
            }
            call = (struct call_cost){.caller = call.callee};
        }
    }
    intern_index_clear(&index);
    g_array_sort(calls, compare_calls);
    return calls;
}
