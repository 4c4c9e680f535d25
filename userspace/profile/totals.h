/* A profile's totals account for every sample: how each walk ended, and what was lost. */
#pragma once

#include "profile/profile.h"

const char *stop_label(enum stop_reason reason);
const char *stop_explanation(enum stop_reason reason);
/* "" where the user can do nothing. */
const char *stop_advice(enum stop_reason reason);
/* An absent label ("") is STOP_COMPLETE, and an unknown one STOP_NONE. */
enum stop_reason stop_from_label(const char *label);

uint64_t totals_samples(const struct profile_totals *totals);
/* Of the samples that had a user stack, from 0 to 1; 1 if there were none. */
double totals_complete_share(const struct profile_totals *totals);
/* Counters add up. table_bytes is a level, so the larger stays. */
void totals_add(struct profile_totals *totals, const struct profile_totals *more);

/* The object that --stats writes, on one line with no newline. The caller frees it. */
char *totals_to_json(const struct profile_totals *totals);
bool totals_from_json(const char *json, struct profile_totals *totals);
/* The same object and a newline. Errors are left on @stream. */
void totals_write_json(const struct profile_totals *totals, FILE *stream);
