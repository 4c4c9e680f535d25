/*
 * The distinct contexts of one profile's samples. They are kept as BPF copied them, and become
 * labels when the profile is finished. One thread uses a table at a time.
 */
#pragma once

#include "profile/profile.h"
#include "stacks/walked_stack.h"
#include "tables/context/section.h"

struct context_table;

/* Processes' contexts arrive among the sources' codes. */
struct context_table *context_table_new(struct profile *profile,
                                        const struct name_sources *sources);
void context_table_free(struct context_table *table);

/*
 * An ID, which is 0 for NULL. Never blocks. Applications' labels have a budget of memory; past it,
 * a sample whose labels are new keeps only its trace and what is known of its process.
 */
uint32_t context_table_intern(struct context_table *table, const struct context_section *section);
uint64_t context_table_finishing_bytes(const struct context_table *table);

/* After the last ID was given. May block. */
void context_table_decode(struct context_table *table);
/* After that: @sample's trace is an ID, and becomes its labels and its trace. */
void context_table_resolve(struct context_table *table, struct profile_sample *sample);
