/* The options that `record` and `top` share: what to sample, and how. */
#pragma once

#include "record/recording.h"

extern const GOptionEntry recording_option_entries[];

/*
 * Checks what the table above has set, and fills in the defaults. @operands are the command. With
 * no target it fails, unless @machine_by_default.
 */
bool recording_options_get(char **operands, bool machine_by_default,
                           struct recording_options *options, GError **error);
