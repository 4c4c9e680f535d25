/*
 * What is taken away from workers. The template gives up all that it can once, so that a fresh
 * worker only has to set its limits and install a filter that is already compiled.
 */
#pragma once

#include "sandbox/worker_job.h"

/* Drops the user, the capabilities, the terminal, the arguments and the environment. */
bool confine_template(GError **error);
bool confine_worker(const struct worker_limits *limits, GError **error);
