/* What a cgroup's path says about the service or container that it holds. */
#pragma once

#include "profile/labels.h"

#define CGROUP_LABEL_COUNT 3

/*
 * Fills @labels with the cgroup, unit and container; each is empty if @cgroup_path does not give
 * it. The unit is the innermost service or scope outside any container. The container is the
 * innermost one: an ID for Docker, containerd, CRI-O and Podman, a name for LXC and systemd-nspawn.
 */
void cgroup_labels_set(struct profile *profile, const char *cgroup_path,
                       struct label labels[CGROUP_LABEL_COUNT]);

/* The ID of the container that one @folder of such a path stands for, or NULL. */
char *cgroup_oci_container(const char *folder);
