/*
 * The way to userspace for the samples of a CPU's clock or counter. The shared ring takes a lock,
 * whose line is always on another CPU; an outbox has one writer, and takes none.
 */
#pragma once

#include "bpf/arch.h"
#include "bpf/maps.h"

/* By CPU number, as many as were online at the start. A CPU with none uses the shared ring. */
struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(map_flags, BPF_F_MMAPABLE);
    __uint(key_size, sizeof(uint32_t));
} outboxes SEC(".maps");

/* Only for perf_event programs, which never nest. False if this CPU has no room. */
ALWAYS_INLINE bool outbox_put(const struct sample_record *record, uint64_t size)
{
    struct outbox *outbox = bpf_map_lookup_elem(&outboxes, &(uint32_t){bpf_get_smp_processor_id()});
    if (!outbox)
        return false;
    uint64_t written = outbox->written;
    if (written + size - outbox->read > settings.outbox_bytes)
        return false;
    bpf_probe_read_kernel(outbox->bytes + (written & (settings.outbox_bytes - 1)),
                          at_most(size, sizeof(*record)), record);
    arch_store_release(&outbox->written, written + size);
    return true;
}
