/*
 * The agent: samples without end, and cuts the samples into intervals for the history.
 *
 * One thread does the cutting, naming and saving, and answers signals and the exporter. Sampling
 * and each upload have threads of their own, so nothing here can cost a sample.
 */
#pragma once

#include "agent/settings/config.h"

/* Returns after SIGTERM or SIGINT, with the open interval saved. SIGHUP reloads. */
bool agent_run(const struct config_flags *flags, GError **error);
