/*
 * What each function costs, and each call between two.
 *
 * Self is the weight of the stacks that end in a function, and total of those that hold it
 * anywhere. A stack counts once towards each, however often it recurses. Every wait ends in the
 * scheduler, so its self goes to the innermost user function; likewise, an allocation's goes to
 * the allocator's caller. The view must not be inverted.
 *
 *     autoptr(view) view = view_of(profile, NULL);
 *     g_autoptr(GArray) costs = costs_of_functions(view, ORDER_SELF);
 */
#pragma once

#include "report/view.h"

struct function_cost {
    uint32_t function;
    const char *name; /* these two are printable, and belong to the view */
    const char *binary;
    struct tally self, total;
};

/* Largest first. When comparing, it is the changes that are ordered. */
enum cost_order {
    ORDER_SELF,
    ORDER_TOTAL
};

/* A new array: for each path, the depth of the frame whose self it counts as. */
uint32_t *costs_owner_depths(const struct view *view);

/* struct function_cost, for each function that is on some path. */
GArray *costs_of_functions(const struct view *view, enum cost_order order);

struct call_cost {
    uint32_t caller, callee; /* functions */
    uint32_t indirect;       /* nonzero if functions that were left out lie between */
    struct tally total;
};

/* struct call_cost, largest first, between the functions that are true in @included. */
GArray *costs_of_calls(const struct view *view, const bool *included);
/* struct function_cost, largest first: each total is what that caller spends in @function. */
GArray *costs_of_callers(const struct view *view, uint32_t function);
