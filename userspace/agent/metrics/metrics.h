/* The agent's figures, in Prometheus's text format. docs/agent.md lists them. */
#pragma once

#include "agent/uploads/uploader.h"

struct metrics {
    struct profile_totals sampling; /* since the agent started */
    struct history_totals history;
    const struct config *config;
    const struct upload_totals *uploads; /* one for each of the configuration's destinations */
    bool reload_failed;
};

/* Adds what this process and its workers have used. */
GString *metrics_format(const struct metrics *metrics);
