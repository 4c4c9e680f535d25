/*
 * Labels: what is known of a sample besides its stack, as keys with a text or a number.
 *
 * A profile interns whole sets of labels, and a sample refers to its set by position. Set 0 is the
 * empty one. A set is sorted by key, and a key may have several values, which keep their order.
 *
 * Nearly every request has a trace ID of its own, so a sample holds those in a second set. Whatever
 * ignores that one, as most reports and all uploads do, still sees few sets and merges on them.
 */
#pragma once

#include "profile/label_keys.h"
#include "profile/profile.h"

/* Has no padding, since sets are compared as bytes. */
struct label {
    string_id key : 31;
    string_id is_number : 1;
    string_id text; /* for a number, its unit, if any */
    int64_t number;
};

static inline struct label label_of_text(string_id key, string_id text)
{
    return (struct label){.key = key, .text = text};
}

static inline struct label label_of_number(string_id key, int64_t number, string_id unit)
{
    return (struct label){.key = key, .is_number = true, .text = unit, .number = number};
}

/* Valid until the profile gets another set. */
struct label_span {
    const struct label *at;
    uint32_t count;
};

/*
 * Gives @sample these labels, in any order; @labels is used as scratch space. As in pprof, an empty
 * text, or a 0 with no unit, is no label.
 */
void labels_assign(struct profile *profile, struct profile_sample *sample, struct label *labels,
                   uint32_t count);

/* Gives every sample @label, which is not of a trace, in place of any other values of its key. */
void labels_give_all(struct profile *profile, struct label label);

struct label_span labels_in(const struct profile *profile, uint32_t set);
/* The values of one key. */
struct label_span labels_find(const struct profile *profile, uint32_t set, string_id key);

/* Which of its two sets holds @sample's values of @key. */
static inline uint32_t labels_set_of(const struct profile_sample *sample, string_id key)
{
    return label_is_of_trace(key) ? sample->trace : sample->labels;
}

/* The key's first value. "" or 0 if it has none, or one of the other kind. */
const char *labels_text(const struct profile *profile, uint32_t set, string_id key);
int64_t labels_number(const struct profile *profile, uint32_t set, string_id key);

/* The label of the reason why the walk stopped; "" if the stack is complete. */
const char *labels_stop(const struct profile *profile, uint32_t set);
/* Whether the set is that of a thread that is off its CPU. */
bool labels_are_of_wait(const struct profile *profile, uint32_t set);

/* A new, untrusted string: "web", "4096 bytes", or for several values "a,b". */
char *labels_spell(const struct profile *profile, struct label_span values);
/* Whether one of @values is @typed. A number may be typed without its unit. */
bool labels_include(const struct profile *profile, struct label_span values, const char *typed);

/* The keys in use, as string_id: the known ones in the table's order, then the rest by name. */
GArray *labels_keys(const struct profile *profile);
/* A new array: for each string of the profile, how many distinct values it is the key of. */
uint32_t *labels_count_values(const struct profile *profile);
