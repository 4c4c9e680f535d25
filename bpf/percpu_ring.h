/*
 * The way to userspace for the samples of a CPU's clock or counter. The shared ring takes a lock,
 * whose line is always on another CPU; a per-CPU ring has one writer, and takes none.
 */
#pragma once

#include "bpf/arch.h"
#include "bpf/maps.h"

/* By CPU number, as many as were online at the start. A CPU with none uses the shared ring. */
struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(map_flags, BPF_F_MMAPABLE);
    __uint(key_size, sizeof(uint32_t));
} percpu_rings SEC(".maps");

/* Only for perf_event programs, which never nest. False if this CPU has no room. */
ALWAYS_INLINE bool percpu_ring_put(const struct sample_record *record, uint64_t size)
{
    struct percpu_ring *percpu_ring =
        bpf_map_lookup_elem(&percpu_rings, &(uint32_t){bpf_get_smp_processor_id()});
    if (!percpu_ring)
        return false;
    uint64_t written = percpu_ring->written;
    if (written + size - percpu_ring->read > settings.percpu_ring_bytes)
        return false;
    bpf_probe_read_kernel(percpu_ring->bytes + (written & (settings.percpu_ring_bytes - 1)),
                          at_most(size, sizeof(*record)), record);
    arch_store_release(&percpu_ring->written, written + size);
    return true;
}
