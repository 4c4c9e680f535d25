/*
 * The two seccomp allow-lists: one for parsers, and a wider one for network code.
 *
 * Any other call fails with an errno. It does not kill, because libraries try optional things:
 * libdw looks for debug files, and glibc for clone3().
 */
#pragma once

#include "sandbox/worker_job.h"

bool syscall_filter_prepare(GError **error);
bool syscall_filter_install(const struct worker_limits *limits, GError **error);
