/* The names that `-e` takes. */
#pragma once

#include "base/error.h"

#include <linux/perf_event.h>

/* Sets @attr's type and config: a generic event, or a tracepoint as CATEGORY:NAME. */
bool event_from_name(const char *name, struct perf_event_attr *attr, GError **error);
