/* Hiding functions: taking their frames out of every stack, so that their callers get the time. */
#pragma once

#include "profile/profile.h"

/* Also those that were inlined, or had others inlined in them. */
void profile_hide_functions(struct profile *profile, const GRegex *names);
