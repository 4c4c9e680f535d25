/* What a Kubernetes pod must give unspool, beyond the privileges that preflight.h checks. */
#pragma once

#include "sampler/preflight.h"

/*
 * An array of struct finding. None rules sampling out. Outside a pod it is empty, unless kubelet is
 * on this machine or @container_logs, which is NULL for the default, was given.
 */
GArray *pod_needs_judge(const char *container_logs, const char *state_dir);
