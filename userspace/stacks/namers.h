/*
 * Namers: for each kind of frame, how its words become a profile's locations.
 *
 * What a frame refers to (a binary, a module, a process) may be gone long before the profile is
 * finished. So a namer hears of each frame when it first arrives, and is asked for all their
 * locations at the end.
 */
#pragma once

#include "profile/profile.h"
#include "stacks/language_frames.h"

/* The namers' state for one profile. */
struct naming {
    struct profile *profile;
    struct name_sources sources;
    GHashTable *mappings; /* a binary ID to its mapping */
    struct language_frames *language;
};

void naming_init(struct naming *naming, struct profile *profile,
                 const struct name_sources *sources);
void naming_clear(struct naming *naming);

/* Returns how many of @stack's user and language frames it has put in @merged. */
uint32_t naming_merge_language(struct naming *naming, const struct walked_stack *stack,
                               uint64_t merged[MAX_MERGED_FRAMES]);

struct namer {
    bool per_process; /* equal words in two processes are two frames */
    /* These two never block, and may be NULL. The second is for each stack that has the kind. */
    void (*first_seen)(struct naming *naming, uint64_t frame);
    void (*sampled)(struct naming *naming, const struct walked_stack *stack);
    /* Gives each of @frames, which are distinct and all of one process, a location. May block. */
    void (*locate)(struct naming *naming, uint32_t pid, const uint64_t *frames, size_t count,
                   uint32_t *locations);
};

extern const struct namer namers[FRAME_KIND_COUNT];
