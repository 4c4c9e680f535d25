/*
 * What `top` shows: two lists over one profile, and where the user is in them. No terminal here.
 *
 * The chosen process decides what the functions are counted over. Choices are held by name, so they
 * stay put while the rows move under them.
 */
#pragma once

#include "profile/label_keys.h"
#include "report/costs.h"

enum pane {
    PANE_PROCESSES, /* the first row is all of them */
    PANE_FUNCTIONS,
    PANE_COUNT,
};

struct row {
    char *name; /* printable */
    const char *binary;
    int64_t self;
    int64_t total;
};

struct list {
    GArray *rows; /* struct row */
    unsigned cursor;
    char *chosen; /* NULL: stay on the first row */
};

struct browser {
    enum label_key by;       /* what the first pane lists: LABEL_PID for processes */
    struct profile *profile; /* NULL until there is one */
    struct list lists[PANE_COUNT];
    enum pane focus;
    enum cost_order order;
    /* The functions that were opened in turn. If any, the list is of the last one's callers. */
    GPtrArray *trail;

    GArray *groups;
    struct view *view; /* of the chosen process */
};

#define list_row(list, i) (&g_array_index((list)->rows, struct row, i))

struct browser *browser_new(enum label_key by);
void browser_free(struct browser *browser);
AUTOPTR_DEFINE(browser, browser_free)

/* Takes @profile. */
void browser_show(struct browser *browser, struct profile *profile);

void browser_move(struct browser *browser, int rows);
void browser_toggle_order(struct browser *browser);
/* From a process to its functions, and from a function to its callers; and back. */
void browser_open(struct browser *browser);
void browser_back(struct browser *browser);
