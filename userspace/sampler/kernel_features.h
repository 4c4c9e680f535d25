/*
 * What the running kernel has. Vendors backport, so a low version does not mean that something is
 * absent. A high one does mean that it is there, which saves reading the kernel's BTF.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#define LINUX(major, minor, patch) (1000000U * (major) + 1000U * (minor) + (patch))

struct kernel_release {
    char release[65];            /* uname -r */
    char version[65];            /* uname -v */
    char version_signature[128]; /* Ubuntu's; else empty */
};

struct kernel_release kernel_release_read(void);
/* The upstream release that a kernel is based on, as LINUX() gives it. */
unsigned kernel_version(const struct kernel_release *names);

/* Lists in @missing what the BPF programs need and this kernel's BTF lacks. Empty if nothing. */
void kernel_missing_features(char *missing, size_t size);

/* Is it older than 6.11, but with that release's return probes, which end in a system call? */
bool kernel_has_backported_return_probes(void);
