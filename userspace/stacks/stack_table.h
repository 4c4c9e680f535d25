/*
 * The distinct stacks of one profile, each with an ID from 0 up.
 *
 * A stack is interned when it arrives, as a run of numbered frames, and each new frame goes to its
 * namer at once. Whoever keeps a stack for later needs only its ID.
 */
#pragma once

#include "profile/profile.h"
#include "stacks/walked_stack.h"

struct stack_table;

/* @profile gets the mappings and locations. */
struct stack_table *stack_table_new(struct profile *profile, const struct name_sources *sources);
void stack_table_free(struct stack_table *table);

/* Never blocks. */
uint32_t stack_table_intern(struct stack_table *table, const struct walked_stack *stack);
uint32_t stack_table_depth(const struct stack_table *table, uint32_t stack_id);
bool stack_table_has_guess(const struct stack_table *table, uint32_t stack_id);

/* About how much more memory resolving and naming the stacks will take. */
uint64_t stack_table_finishing_bytes(const struct stack_table *table);

/* For each ID, the profile's stack. The caller frees the array. May block. */
uint32_t *stack_table_resolve(struct stack_table *table);
