/*
 * The exporter: an unprivileged worker that serves GET /metrics and /healthz.
 *
 * It asks the agent for fresh figures when it is scraped, and falls back on the last ones while
 * the agent is busy. The agent keeps the listening socket, so a worker that dies is replaced.
 */
#pragma once

#include "base/error.h"
#include "base/scope.h"

#include <stdint.h>

struct exporter;

/* @address is numeric. */
struct exporter *exporter_open(const char *address, uint16_t port, GError **error);
void exporter_close(struct exporter *exporter);
AUTOPTR_DEFINE(exporter, exporter_close)

/* For poll(): when it is readable, call exporter_answer(). */
int exporter_poll_fd(const struct exporter *exporter);
void exporter_answer(struct exporter *exporter, const GString *metrics);
/* Call it now and then. */
void exporter_revive(struct exporter *exporter);
