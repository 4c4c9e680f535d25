/*
 * What a probe in an allocator does.
 *
 * Each thread counts down the bytes that it asks for, from an exponentially distributed gap, so a
 * block of s bytes is sampled with probability 1 - exp(-s / interval) whatever came before it. The
 * stack is walked at the call's entry, while its return address is still the real one. The return
 * gives the block's address, which stays in `live_blocks` until any thread frees it.
 */
#pragma once

#include "bpf/probe_hit.h"
#include "bpf/random_gap.h"

/* From the kernel's uapi headers, and alike on both architectures. */
#define HEAP_MAP_FIXED 0x10
#define HEAP_MAP_ANONYMOUS 0x20
#define HEAP_PROT_NONE 0

struct heap_thread {
    uint64_t bytes_to_sample; /* 0 before the first gap is drawn */
    uint64_t doublings;       /* of the interval that this gap was drawn with */
    /* The call that is under way. */
    uint64_t call; /* enum heap_call */
    uint64_t sp;
    uint64_t first_argument, old_size, size;
    uint64_t id;     /* 0 unless it is sampled */
    uint64_t old_id; /* of the block that it resizes, if that was sampled */
    bool replaces;   /* it maps over whatever was there */
    /* Here to keep them off the stack, which the walker needs. */
    struct frame_regs regs;
    struct heap_record record;
};

struct {
    __uint(type, BPF_MAP_TYPE_TASK_STORAGE);
    __uint(map_flags, BPF_F_NO_PREALLOC);
    __type(key, int);
    __type(value, struct heap_thread);
} heap_threads SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(map_flags, BPF_F_NO_PREALLOC);
    __uint(max_entries, HEAP_LIVE_CAPACITY);
    __type(key, struct heap_block);
    __type(value, uint64_t);
} live_blocks SEC(".maps");

ALWAYS_INLINE void heap_send(struct heap_thread *thread, enum heap_outcome outcome, uint64_t id)
{
    if (!id)
        return;
    thread->record.kind = RECORD_HEAP;
    thread->record.outcome = outcome;
    thread->record.id = id;
    send_record(&thread->record, sizeof(thread->record));
}

ALWAYS_INLINE void heap_send_range(struct heap_thread *thread, enum heap_outcome outcome,
                                   uint64_t id, uint64_t address, uint64_t size)
{
    thread->record.start.address = address;
    thread->record.size = size;
    heap_send(thread, outcome, id);
}

ALWAYS_INLINE uint64_t new_id(uint64_t doublings)
{
    return (__sync_fetch_and_add(&probing.heap_serial, 1) + 1) << HEAP_DOUBLINGS_BITS | doublings;
}

/*
 * Forgets the block. Its ID, or 0 if it was not sampled. The key is on the stack because 6.1 does
 * not take a global function's argument as one.
 */
OUTLINED uint64_t take_block(struct heap_thread *thread, uint64_t address)
{
    if (!thread)
        return 0;
    struct heap_block block = {thread->record.start.space, address};
    const uint64_t *found = bpf_map_lookup_elem(&live_blocks, &block);
    uint64_t id = found ? *found : 0;
    if (!id || bpf_map_delete_elem(&live_blocks, &block))
        return 0;
    __sync_fetch_and_add(&probing.live_count, -1);
    return id;
}

ALWAYS_INLINE void keep_block(struct heap_thread *thread, uint64_t address, uint64_t id)
{
    if (!id)
        return;
    /* What was here went in a way that has no probe. */
    heap_send(thread, HEAP_FREED, take_block(thread, address));
    struct heap_block block = {thread->record.start.space, address};
    if (bpf_map_update_elem(&live_blocks, &block, &id, BPF_NOEXIST) == 0) {
        __sync_fetch_and_add(&probing.live_count, 1);
        return;
    }
    __sync_fetch_and_add(&shared.lost, 1);
    heap_send(thread, HEAP_FAILED, id);
}

OUTLINED int draw_gap(struct heap_thread *thread)
{
    if (!thread)
        return 0;
    int64_t excess = probing.live_count - HEAP_LIVE_LIMIT;
    uint64_t doublings = excess < 0 ? 0 : (uint64_t)excess / HEAP_LIVE_STEP + 1;
    thread->doublings = doublings < HEAP_MAX_DOUBLINGS ? doublings : HEAP_MAX_DOUBLINGS;
    /* In 2^-20 bytes, so that a small interval is not rounded. */
    uint64_t gap =
        random_gap_ns(1 << HEAP_MAX_DOUBLINGS, bpf_get_prandom_u32()) * probing.heap_interval_bytes;
    thread->bytes_to_sample = (gap >> (HEAP_MAX_DOUBLINGS - thread->doublings)) + 1;
    return 0;
}

/* The ID of the allocation if it is to be sampled, or 0. */
ALWAYS_INLINE uint64_t count_down(struct heap_thread *thread)
{
    if (!thread->bytes_to_sample)
        draw_gap(thread);
    if (thread->size < thread->bytes_to_sample) {
        thread->bytes_to_sample -= thread->size;
        return 0;
    }
    thread->bytes_to_sample = 0;
    return new_id(thread->doublings);
}

/*
 * A call that an allocator makes to itself is part of the outer one. `operator new` may have been
 * left by an exception, so an allocation inside it takes its place instead.
 */
ALWAYS_INLINE bool is_inner_call(const struct heap_thread *thread, enum heap_call call,
                                 struct task_struct *task)
{
    if (!thread->call || thread->regs.value[REG_SP] > thread->sp)
        return false;
    if (thread->call == HEAP_NEW)
        return call >= HEAP_MMAP;
    return task->utask->return_instances;
}

ALWAYS_INLINE uint64_t requested_bytes(const struct heap_thread *thread)
{
    const uint64_t *value = thread->regs.value;
    switch (thread->call) {
    case HEAP_NEW:
    case HEAP_MALLOC:
        return thread->first_argument;
    case HEAP_CALLOC:
        return thread->first_argument * value[ARGUMENT_REG(1)];
    case HEAP_REALLOCARRAY:
        /* A product that wraps to 0 fails, but must not be taken for a free. */
        return value[ARGUMENT_REG(1)] * value[ARGUMENT_REG(2)]
                   ?: value[ARGUMENT_REG(1)] && value[ARGUMENT_REG(2)];
    case HEAP_POSIX_MEMALIGN:
    case HEAP_MREMAP:
        return value[ARGUMENT_REG(2)];
    default:
        return value[ARGUMENT_REG(1)];
    }
}

/* Leaves thread->id set if the call's stack is to be walked. */
OUTLINED int begin_call(struct heap_thread *thread, uint64_t call, uint64_t first_argument)
{
    if (!thread)
        return 0;
    if (thread->call) {
        heap_send(thread, HEAP_FAILED, thread->id);
        heap_send(thread, HEAP_FREED, thread->old_id);
    }
    const uint64_t *value = thread->regs.value;
    thread->call = call;
    thread->sp = value[REG_SP];
    thread->first_argument = first_argument;
    thread->old_size = value[ARGUMENT_REG(1)];
    thread->size = requested_bytes(thread);
    thread->replaces = call == HEAP_MMAP && value[ARGUMENT_REG(3)] & HEAP_MAP_FIXED;
    /* Now, because another thread can be given that address before this call returns. */
    bool resizes = call == HEAP_REALLOC || call == HEAP_REALLOCARRAY;
    thread->old_id = resizes ? take_block(thread, first_argument) : 0;

    bool maps_memory = value[ARGUMENT_REG(3)] & HEAP_MAP_ANONYMOUS &&
                       (uint32_t)value[ARGUMENT_REG(2)] != HEAP_PROT_NONE;
    if (call < HEAP_MMAP)
        thread->id = count_down(thread);
    else
        thread->id = call == HEAP_MREMAP || maps_memory ? new_id(HEAP_IS_MAPPING) : 0;

    /* A lost free would look like a leak, so the ring's last quarter is kept for those. */
    if (thread->id &&
        bpf_ringbuf_query(&samples, BPF_RB_AVAIL_DATA) > 3 * settings.samples_wake_bytes) {
        __sync_fetch_and_add(&shared.lost, 1);
        thread->id = 0;
    }
    return 0;
}

ALWAYS_INLINE void end_mapping(struct heap_thread *thread, uint64_t call, uint64_t address)
{
    if ((int64_t)address < 0) {
        heap_send(thread, HEAP_FAILED, thread->id);
        return;
    }
    if (call == HEAP_MREMAP)
        heap_send_range(thread, HEAP_MOVED_AWAY, thread->id, thread->first_argument,
                        thread->old_size);
    if (thread->id)
        heap_send_range(thread, HEAP_MAPPED, thread->id, address, thread->size);
    else if (thread->replaces)
        heap_send_range(thread, HEAP_UNMAPPED, new_id(0), address, thread->size);
}

OUTLINED int end_call(struct heap_thread *thread, uint64_t result)
{
    if (!thread)
        return 0;
    uint64_t call = thread->call, block = result;
    thread->call = HEAP_NO_CALL;
    if (call >= HEAP_MMAP) {
        end_mapping(thread, call, result);
        return 0;
    }
    if (call == HEAP_POSIX_MEMALIGN && thread->id &&
        ((uint32_t)result ||
         bpf_probe_read_user(&block, sizeof(block), (void *)thread->first_argument)))
        block = 0;

    /* A resize that fails leaves the old block, unless it was to no bytes. */
    if (!block && thread->size)
        keep_block(thread, thread->first_argument, thread->old_id);
    else
        heap_send(thread, HEAP_FREED, thread->old_id);
    if (block)
        keep_block(thread, block, thread->id);
    else
        heap_send(thread, HEAP_FAILED, thread->id);
    return 0;
}

ALWAYS_INLINE void heap_hit(struct saved_regs *regs)
{
    struct task_struct *task = bpf_get_current_task_btf();
    union probe_cookie cookie = {.word = bpf_get_attach_cookie(regs)};
    if (!probe_admits(cookie, task))
        return;
    struct heap_thread *thread =
        bpf_task_storage_get(&heap_threads, task, NULL, BPF_LOCAL_STORAGE_GET_F_CREATE);
    if (!thread) {
        __sync_fetch_and_add(&shared.lost, 1);
        return;
    }
    arch_frame_regs(regs, &thread->regs);
    uint64_t birth = task->group_leader->start_time + task->self_exec_id;
    if (thread->record.start.space.birth != birth)
        thread->record.start.space = (struct heap_space){birth, process_id(task)};
    uint64_t value = thread->regs.value[at_most(cookie.value_reg, REG_COUNT - 1)];
    uint64_t sp = thread->regs.value[REG_SP];

    if (cookie.heap_call == HEAP_FREE) {
        heap_send(thread, HEAP_FREED, take_block(thread, value));
    } else if (cookie.heap_call == HEAP_MUNMAP) {
        heap_send_range(thread, HEAP_UNMAPPED, new_id(0), value,
                        thread->regs.value[ARGUMENT_REG(1)]);
    } else if (cookie.heap_call == HEAP_RETURN) {
        if (thread->call > HEAP_NEW && sp == thread->sp + CALL_PUSHES_BYTES)
            end_call(thread, value);
    } else if (cookie.heap_call == HEAP_NEW_RETURN) {
        if (thread->call == HEAP_NEW && sp + cookie.popped_bytes == thread->sp &&
            arch_condition_holds(regs, cookie.condition))
            end_call(thread, value);
    } else if (!is_inner_call(thread, cookie.heap_call, task)) {
        begin_call(thread, cookie.heap_call, value);
        if (thread->id)
            probe_sample(regs, cookie, thread->size, thread->id);
    }
}
