/* The maps and globals. Userspace sets each size before loading. */
#pragma once

#include "bpf/kernel.h"
#include "bpf/records.h"

const volatile struct settings settings;
struct shared_state shared;

#define RING(name)                          \
    struct {                                \
        __uint(type, BPF_MAP_TYPE_RINGBUF); \
    } name SEC(".maps")

RING(samples);
/* Deferred samples and the reports of new files, so that they cannot crowd out finished samples. */
RING(misses);

struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __type(key, struct file_key);
    __type(value, struct file_entry);
} files SEC(".maps");

/* Tables are blocks of lines inside a few large arrays, which userspace fills through a mapping. */
struct {
    __uint(type, BPF_MAP_TYPE_ARRAY_OF_MAPS);
    __uint(max_entries, MAX_ARENAS);
    __type(key, uint32_t);
    __array(
        values, struct {
            __uint(type, BPF_MAP_TYPE_ARRAY);
            __uint(map_flags, BPF_F_MMAPABLE | BPF_F_INNER_MAP);
            __uint(max_entries, 1);
            __uint(key_size, sizeof(uint32_t));
            __uint(value_size, TABLE_LINE_BYTES);
        });
} arenas SEC(".maps");

#define PER_CPU_ARRAY(name, value_type)          \
    struct {                                     \
        __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY); \
        __uint(max_entries, 1);                  \
        __uint(key_size, sizeof(uint32_t));      \
        __uint(value_size, sizeof(value_type));  \
    } name SEC(".maps")

/* A submission wakes userspace only when the ring is filling up. */
ALWAYS_INLINE uint64_t samples_wakeup(void)
{
    bool filling = bpf_ringbuf_query(&samples, BPF_RB_AVAIL_DATA) >= settings.samples_wake_bytes;
    return filling ? BPF_RB_FORCE_WAKEUP : BPF_RB_NO_WAKEUP;
}

ALWAYS_INLINE void send_record(void *record, uint64_t size)
{
    if (bpf_ringbuf_output(&samples, record, size, samples_wakeup()))
        __sync_fetch_and_add(&shared.lost, 1);
}
