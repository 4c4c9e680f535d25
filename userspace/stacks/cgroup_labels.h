/* What a cgroup's path says about the service or container that it holds. */
#pragma once

#include "profile/profile.h"

/*
 * Sets @labels' cgroup, unit and container; each is 0 if @cgroup_path, which may be NULL, does not
 * give it. The unit is the innermost service or scope outside any container. The container is the
 * innermost one: an ID for Docker, containerd, CRI-O and Podman, a name for LXC and systemd-nspawn.
 */
void cgroup_labels_set(struct profile *profile, const char *cgroup_path,
                       struct profile_labels *labels);
