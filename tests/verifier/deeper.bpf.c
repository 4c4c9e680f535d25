/* The sampler's programs, with two more levels of calls under every read of a target's memory. */
#include "bpf/kernel.h"

static __attribute__((noinline)) long read_user_inner(void *into, uint32_t size,
                                                      const void *address)
{
    return (long)opaque((uint64_t)bpf_probe_read_user(into, size, address));
}

static __attribute__((noinline)) long read_user_outer(void *into, uint32_t size,
                                                      const void *address)
{
    return (long)opaque((uint64_t)read_user_inner(into, size, address));
}

#define bpf_probe_read_user read_user_outer
#include "bpf/sampler.bpf.c" /* NOLINT(bugprone-suspicious-include) */
