/*
 * The processes that run generated code: which of their addresses were sampled, and when.
 *
 * When one exits, its addresses are named at once and its files are let go. Only sampled addresses
 * take memory, until their names are taken. One thread uses this, and any call may block.
 */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

#define JIT_MAX_SIGHTINGS (1 << 18)

/* When a sample was taken is known only this well. By g_get_monotonic_time(). */
struct moment {
    int64_t earliest_us;
    int64_t latest_us;
};

struct jit_processes;

/* The processes of a @past recording have gone, and may have left their maps in our /tmp. */
struct jit_processes *jit_processes_new(bool past);
void jit_processes_free(struct jit_processes *processes);

/* @runtime_pcs is a set. */
void jit_processes_note(struct jit_processes *processes, uint32_t pid, GHashTable *runtime_pcs,
                        struct moment when);
/* Notes how each map has grown, and who has exited. False if there is no need to call it again. */
bool jit_processes_poll(struct jit_processes *processes);

struct jit_name {
    char *text; /* or NULL */
    bool is_in_doubt;
};

/* A struct jit_name for each of the distinct @runtime_pcs, which are then forgotten. */
GArray *jit_processes_take_names(struct jit_processes *processes, uint32_t pid,
                                 const uint64_t *runtime_pcs, size_t count);
