/*
 * Gives samples their Kubernetes namespace, pod, workload and container name.
 *
 * kubelet keeps a link for each container in one folder, and the link's name has all of those. Only
 * names are read, so this needs no token and no socket, and opens no log. A link appears after its
 * container has started, so labels are given once a profile is complete. inotify keeps the names of
 * links that came and went in the meantime.
 *
 * The cache is keyed by container ID and by pod UID. Each profile renews it: it then holds what
 * that profile needed, and up to 8,192 other entries from the folder. One thread uses it at a time.
 */
#pragma once

#include "base/error.h"
#include "profile/profile.h"

#define CONTAINER_LOGS_DEFAULT "/var/log/containers"
#define CONTAINER_LOGS_HELP \
    "Where kubelet's links name the pods (default: " CONTAINER_LOGS_DEFAULT ")"

struct pod_labels;

/* Whether @folder can be listed. */
bool pod_labels_check(const char *folder, GError **error);

/* NULL stands for the default @folder, which need not exist, and for the host's name as @node. */
struct pod_labels *pod_labels_new(const char *folder, const char *node);
void pod_labels_free(struct pod_labels *pods);
AUTOPTR_DEFINE(pod_labels, pod_labels_free)

/* Labels the samples whose cgroups are in pods. Reads the folder, so it may block. */
void pod_labels_add(struct pod_labels *pods, struct profile *profile);
