/*
 * From an application's context to labels.
 *
 * Keys and values are hostile. They become valid text of a bounded size, and a key that unspool
 * itself gives a meaning gets the prefix `app.`, so no process can pass for another.
 */
#pragma once

#include "profile/labels.h"
#include "tables/context/places.h"
#include "tables/context/section.h"

#define MAX_THREAD_LABELS 16

/* A process's context, in one profile's strings. */
struct process_labels {
    GArray *resource;    /* struct label */
    GArray *thread_keys; /* string_id, which is 0 for a key that is no good */
};

/* @decoded is a PROCESS_CONTEXT_TYPE. */
struct process_labels process_labels_make(struct profile *profile, GVariant *decoded);
void process_labels_clear(struct process_labels *process);

/* The parts of a struct context_section. */
struct thread_context {
    struct span_ids ids;
    const struct process_labels *process; /* or NULL */
    enum context_source source;
    const uint8_t *attributes;
    size_t attribute_bytes;
};

/* Adds to @sample's labels, and sets its trace. */
void context_labels_add(struct profile *profile, const struct thread_context *context,
                        struct profile_sample *sample);
