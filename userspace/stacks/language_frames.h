/*
 * One profile's language frames. Equal code gets one number, whichever process sent it, and is kept
 * until the profile is named.
 */
#pragma once

#include "profile/profile.h"
#include "stacks/walked_stack.h"
#include "tables/runtimes/merge.h"

struct language_frames;

/* An address space may add as much code as fills one generation of @codes. The rest is unnamed. */
struct language_frames *language_frames_new(struct sent_codes *codes);
void language_frames_free(struct language_frames *frames);

/* Returns how many of @stack's native and language frames it has put in @merged. */
uint32_t language_frames_merge(struct language_frames *frames, const struct walked_stack *stack,
                               const struct runtime_descriptor *runtime,
                               uint64_t merged[MAX_MERGED_FRAMES]);

/* As a namer's locate(). */
void language_frames_locate(const struct language_frames *frames, struct profile *profile,
                            const uint64_t *words, size_t count, uint32_t *locations);
