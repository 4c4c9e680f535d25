/* What `report`, `diff` and `annotate` share: their options, and the way from captures to files. */
#pragma once

#include "profile/frame_choice.h"
#include "report/publish.h"

extern const GOptionEntry report_option_entries[];
/* Those that choose samples and frames. */
extern const GOptionEntry selection_option_entries[];

/* Checks only the latter. */
bool selection_options_prepare(enum frame_choice by_default, GError **error);
/* Checks the options. The format must have the traits in @needed. */
bool report_options_prepare(struct publication *publication, unsigned needed, GError **error);
void publication_clear(struct publication *publication);

/* The path of the one in the working folder. */
char *newest_capture(GError **error);

/*
 * Reads a capture, and at the same time a second unless its path is NULL. Names them further if
 * debug options were given, keeps the frames that --frames and --hide leave, and refuses to
 * overwrite the files. The caller frees them even on failure.
 */
bool report_read(const char *path, struct profile **profile, const char *second_path,
                 struct profile **second_profile, GError **error);
/* Fails for a profile that is itself a difference. */
bool report_check_comparable(const struct profile *profile, const char *path, GError **error);
/* The samples that the options select, as uint32_t. Cuts waits to the time range. */
GArray *report_select(struct profile *profile, GError **error);
/* Sets the error for a selection that is empty though @profile is not. */
bool report_fail_empty(const struct profile *profile, GError **error);
/* publish(), once --by has been checked against the captures. */
bool report_publish(struct publication *publication, const struct selection sides[SIDE_COUNT],
                    GError **error);
