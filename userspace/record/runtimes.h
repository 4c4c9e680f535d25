/* Language runtimes that name their code only when they are started with a flag. */
#pragma once

#include "profile/profile.h"

/* Adds a shortfall for each runtime whose processes show that its flag is missing. */
void runtimes_advise(const struct profile *profile, GArray *shortfalls);
