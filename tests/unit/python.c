#include "tests/unit/python_world.h"

#include <criterion/criterion.h>

/* The list has the newest first. */
#define NEWEST FIRST_FREE
#define NEWER_THREADS 40
#define OLDER (NEWEST + NEWER_THREADS)

static struct language_walk walk;

static void make_threads(size_t version)
{
    walk.runtime = (struct runtime_descriptor){.kind = RUNTIME_PYTHON, .flags = RUNTIME_READABLE};
    const struct python_offsets *offsets = &python_world_make(&walk, version)->offsets;
    enum slot order[NEWER_THREADS + 2] = {[NEWER_THREADS] = THREAD, OLDER};
    for (int i = 0; i < NEWER_THREADS; i++)
        order[i] = NEWEST + i;
    memset(memory + (size_t)INTERPRETER * SLOT_BYTES, 0, SLOT_BYTES);
    put(INTERPRETER, offsets->interpreter_threads, AT(NEWEST));
    for (size_t i = 0; i < G_N_ELEMENTS(order); i++) {
        put(order[i], offsets->thread_interpreter, AT(INTERPRETER));
        if (i) {
            put(order[i], offsets->thread_previous, AT(order[i - 1]));
            put(order[i - 1], offsets->thread_next, AT(order[i]));
        }
    }
}

/* How many steps it takes to the thread's first frame. */
static int steps_with(uint64_t hint, uint64_t neighbours_hint)
{
    walk.source.codes = language_codes_new();
    walk.source.memory = memory;
    walk.source.memory_bytes = sizeof(memory);
    walk.hint = hint;
    walk.neighbours_hint = neighbours_hint;
    language_reset(&walk);
    int steps = 0;
    for (; !walk.count; steps++)
        cr_assert_eq(language_next(&walk), STOP_NONE);
    cr_assert_eq(walk.hint, AT(THREAD));
    g_hash_table_unref(walk.source.codes);
    return steps;
}

Test(python, a_thread_is_found_from_its_own_hint_or_its_older_neighbours)
{
    for (size_t version = 0; version < G_N_ELEMENTS(python_versions); version++) {
        make_threads(version);
        cr_assert_gt(steps_with(0, 0), NEWER_THREADS);
        cr_assert_leq(steps_with(AT(THREAD), 0), 3);
        cr_assert_leq(steps_with(0, AT(OLDER)), 3);
    }
}

Test(python, a_hint_that_leads_elsewhere_only_costs_a_search)
{
    for (size_t version = 0; version < G_N_ELEMENTS(python_versions); version++) {
        make_threads(version);
        for (int slot = 0; slot <= SLOTS; slot++) {
            cr_assert(slot == OLDER || steps_with(0, AT(slot)) > NEWER_THREADS);
            cr_assert(slot == THREAD || steps_with(AT(slot), 0) > NEWER_THREADS);
        }
    }
}
