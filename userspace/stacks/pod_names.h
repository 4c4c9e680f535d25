/*
 * What Kubernetes says about a container in names alone: that of its cgroup, and that of the link
 * that kubelet makes to its log. Pure, and every name is untrusted.
 */
#pragma once

#include <stdbool.h>

/* Each name is one that Kubernetes allows: lower-case letters, digits, '-' and '.'. */
struct pod_names {
    char namespace[64], pod[254], container[64];
    char container_id[65]; /* only its start, if kubelet had to cut the file's name */
};

/* From POD_NAMESPACE_CONTAINER-ID.log. */
bool pod_names_of_log(const char *file_name, struct pod_names *names);

/* The pod's UID in the link's target, .../NAMESPACE_POD_UID/CONTAINER/N.log; or NULL. */
char *pod_uid_of_log(const char *target);
/* The UID in the name of a pod's cgroup, from either cgroup driver; or NULL. */
char *pod_uid_of_cgroup(const char *folder);

/* A guess at what made @pod: its name without the parts that controllers and kubelet add. */
char *pod_workload(const char *pod, const char *node);
