/*
 * Turns the locations of a profile into the frames of a view.
 *
 * Its two caches, of locations and of functions, are direct-mapped and no larger than the stacks
 * can fill, so that the view of one small process in a large profile costs little. A miss only
 * repeats work. In both, an entry's key is its position in the profile + 1.
 */
#pragma once

#include "report/view.h"

/* What a function of the profile became. */
struct named {
    uint32_t key;
    uint32_t name;
    uint32_t file; /* only with keep_sites */
    bool focused, ignored;
    /* Its last frame, and what that was made from. Unset while its name is 0. */
    uint32_t frame;
    struct view_function framed;
};

/* What a location became. It is small, because every frame of every stack looks one up. */
struct resolved {
    uint32_t key;
    uint32_t frame;
    uint32_t first_inlined; /* in resolver->inlined, outermost first */
    uint32_t inlined_count : 29, focused : 1, ignored : 1, in_kernel : 1;
};

struct frame_resolver {
    struct view *view;
    const struct profile *profile;
    struct resolved *locations;
    struct named *functions, uncached;
    uint32_t location_mask, function_mask;
    uint32_t mapping, binary; /* the last mapping met + 1, and its name */
    GArray *inlined;          /* uint32_t: a frame */
};

/* @stacks is how many will be looked at. */
void frame_resolver_init(struct frame_resolver *resolver, struct view *view,
                         const struct profile *profile, uint32_t stacks);
void frame_resolver_clear(struct frame_resolver *resolver);

/* Where the location at @position is cached, if it is. */
static inline struct resolved *frame_resolver_slot(const struct frame_resolver *resolver,
                                                   uint32_t position)
{
    return &resolver->locations[position & resolver->location_mask];
}

/* Resolving is a chain of cache misses. This makes those of a stack's new locations overlap. */
void frame_resolver_read_ahead(const struct frame_resolver *resolver, const uint32_t *positions,
                               uint32_t count);

/* What belongs in that slot. */
struct resolved frame_resolver_resolve(struct frame_resolver *resolver, uint32_t position);
