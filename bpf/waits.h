/*
 * Off-CPU time. Every wait in the target is timed; its stack is walked as it starts, and its
 * weight follows when it ends.
 *
 * Frequent waits are subsampled. The time of those that were passed over is summed for each site
 * (a thread and a hash of its stack pointer), and userspace shares it among the site's walked
 * waits. A sweep copies the stacks of long waits that were passed over, and of threads that were
 * blocked before we started.
 */
#pragma once

#include "bpf/sample.h"
#include "bpf/subsample.h"

/* A wait like those that its site has had stands for no more than this. */
#define LARGEST_WEIGHT_NS 20000000
/* A sweep leaves younger waits alone: they may be about to end. */
#define SWEPT_AGE_NS 10000000
/* Past this age, a wait whose stack cannot be copied is sent with the kernel's alone. */
#define LOCKED_OUT_AGE_NS 1000000000

struct wait {
    uint64_t start_ns; /* 0 while the thread runs */
    uint64_t woken_ns; /* 0 until it is runnable */
    uint64_t walk_ns;  /* our own time, which the waits that this one stands for did not have */
    uint32_t tid;      /* as in the sample */
    uint16_t scale;
    uint8_t site;
    bool walked;
    struct wait_site {
        uint64_t usual_ns; /* a moving average; 0 before the first wait */
        uint64_t passed_over_ns;
    } sites[WAIT_SITES];
};

/* Preallocated: an allocation under the scheduler's locks could wake a thread, and deadlock. */
struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __type(key, uint32_t); /* the thread, in the initial PID namespace */
    __type(value, struct wait);
} waits SEC(".maps");

ALWAYS_INLINE struct wait *find_wait(struct task_struct *task)
{
    uint32_t key = (uint32_t)task->pid;
    return bpf_map_lookup_elem(&waits, &key);
}

ALWAYS_INLINE struct wait *find_or_add_wait(struct task_struct *task, const struct wait *initial)
{
    struct wait *wait = find_wait(task);
    if (wait)
        return wait;
    uint32_t key = (uint32_t)task->pid;
    bpf_map_update_elem(&waits, &key, initial, BPF_NOEXIST);
    wait = find_wait(task);
    if (!wait)
        __sync_fetch_and_add(&shared.lost, 1);
    return wait;
}

ALWAYS_INLINE enum thread_state waiting_state(unsigned task_state)
{
    if (!task_state)
        return THREAD_RUNNABLE;
    bool counts_as_load =
        (task_state & (TASK_UNINTERRUPTIBLE | TASK_NOLOAD)) == TASK_UNINTERRUPTIBLE;
    return counts_as_load ? THREAD_UNINTERRUPTIBLE : THREAD_ASLEEP;
}

ALWAYS_INLINE uint8_t wait_site(struct task_struct *task, enum thread_state state)
{
    if (state == THREAD_RUNNABLE)
        return 0;
    uint64_t sp;
    bpf_probe_read_kernel(&sp, sizeof(sp),
                          (char *)bpf_task_pt_regs(task) + offsetof(struct saved_regs, sp));
    uint64_t site = 1 + (sp * 0x9e3779b97f4a7c15ULL >> 32) % (WAIT_SITES - 1);
    return (uint8_t)opaque(site);
}

ALWAYS_INLINE void begin_wait(void *context, struct task_struct *task, enum thread_state state,
                              uint64_t now_ns)
{
    static const struct wait none; /* not on the stack, which the walk needs */
    struct wait *wait = find_or_add_wait(task, &none);
    /* After the stop, the entry only tells the last sweep that this wait is too late to count. */
    if (!wait || shared.stop_ns)
        return;
    wait->site = wait_site(task, state);
    uint64_t usual_ns = wait->sites[wait->site % WAIT_SITES].usual_ns;
    uint64_t scale = scale_for_rate(now_ns);
    if (!usual_ns || usual_ns > LARGEST_WEIGHT_NS)
        scale = 1;
    else if (scale * usual_ns > LARGEST_WEIGHT_NS)
        scale = LARGEST_WEIGHT_NS / usual_ns;

    wait->start_ns = now_ns;
    wait->woken_ns = state == THREAD_RUNNABLE ? now_ns : 0;
    wait->scale = (uint16_t)scale;
    wait->walked = false;
    wait->walk_ns = 0;
    if (is_chosen(scale)) {
        struct occasion occasion = {0, now_ns, state, true, true, false};
        wait->tid = visible_tid(address_of(task));
        wait->walked = take_sample(context, task, &occasion);
        wait->walk_ns = bpf_ktime_get_ns() - now_ns;
    } else if (!shared.unwalked_waits) {
        shared.unwalked_waits = true;
    }
}

ALWAYS_INLINE uint64_t clamped(uint64_t value, uint64_t least, uint64_t most)
{
    return value < least ? least : value > most ? most : value;
}

/* With a start_ns of 0, @end reports only the time that was passed over. */
ALWAYS_INLINE void send_wait_end(struct wait *wait, uint64_t site, struct wait_end_record *end)
{
    end->kind = RECORD_WAIT_END;
    end->site = (uint8_t)site;
    end->tid = wait->tid;
    end->passed_over_ns = wait->sites[site % WAIT_SITES].passed_over_ns;
    if (send_record(end, sizeof(*end)))
        wait->sites[site % WAIT_SITES].passed_over_ns = 0;
}

ALWAYS_INLINE void end_wait(struct wait *wait, uint64_t now_ns)
{
    uint64_t start_ns = wait->start_ns;
    if (!start_ns)
        return;
    wait->start_ns = 0;
    uint64_t from_ns = start_ns + wait->walk_ns;
    uint64_t until_ns = now_ns > from_ns ? now_ns : from_ns;

    struct wait_site *site = &wait->sites[wait->site % WAIT_SITES];
    site->usual_ns = site->usual_ns - site->usual_ns / 8 + (until_ns - from_ns) / 8 + 1;
    if (!wait->walked) {
        site->passed_over_ns += until_ns - from_ns;
        return;
    }
    struct wait_end_record end = {};
    end.scale = wait->scale;
    end.start_ns = start_ns;
    end.woken_ns = clamped(wait->woken_ns ?: until_ns, from_ns, until_ns);
    end.blocked_ns = end.woken_ns - from_ns;
    end.runnable_ns = until_ns - end.woken_ns;
    send_wait_end(wait, wait->site, &end);
}

/* When the thread or the recording ends. */
OUTLINED int end_all_waits(uint32_t key, uint64_t now_ns)
{
    struct wait *wait = bpf_map_lookup_elem(&waits, &key);
    if (!wait)
        return 0;
    end_wait(wait, now_ns);
    struct wait_end_record end = {};
    for (uint64_t site = 0; site < WAIT_SITES; site++)
        if (wait->sites[site].passed_over_ns)
            send_wait_end(wait, site, &end);
    return (int)bpf_map_delete_elem(&waits, &key);
}

/*
 * Copying another task's memory waits for its mmap_lock. In a hung process that may be for ever,
 * and neither the ring that holds our reservation nor the recording could go on.
 */
ALWAYS_INLINE bool copy_would_block(struct task_struct *task)
{
    return bpf_core_field_exists(struct rw_semaphore, count) &&
           (task->mm->mmap_lock.count.counter & (RWSEM_WRITER_LOCKED | RWSEM_FLAG_WAITERS));
}

/* Sends a blocked task's stack, for userspace to walk. Sleepable programs only. */
ALWAYS_INLINE bool send_blocked(struct walk *walk, struct task_struct *task, uint64_t start_ns,
                                uint64_t sweep)
{
    uint32_t workspace = walk->source.workspace;
    struct miss_space *space = bpf_map_lookup_elem(&miss_spaces, &workspace);
    if (!space || !misses_have_room())
        return false;
    struct sample_record *record = &walk->source.record;
    begin_record(walk, task,
                 &(struct occasion){0, start_ns, waiting_state(task->__state), true, true, false});
    set_kernel_depth(record, bpf_get_task_stack(task, record->words, 8 * MAX_KERNEL_FRAMES, 0));
    if (!walk_prepare(walk, task))
        return send_sample(walk, false);
    if (copy_would_block(task)) {
        record->header.stop = STOP_MAPPINGS_CHANGED;
        return send_sample(walk, false);
    }
    if (settings.titles && !bpf_copy_from_user_task(title_words(record), 8 * TITLE_WORDS,
                                                    (void *)task->mm->arg_start, task, 0))
        record->header.title_words = TITLE_WORDS;

    record->header.stop = STOP_NO_TABLE;
    measure_stack(walk, space);
    /* A process's threads come one after another, and there can be thousands. */
    uint64_t listing = sweep << 32 | (uint32_t)task->tgid;
    if (space->listed_for != listing)
        list_mappings(walk, space);
    space->listed_for = listing;
    return send_deferred(walk, space, task, true);
}

/* Makes sure that @task's present wait, if it is a long one, is counted once and with its stack. */
ALWAYS_INLINE bool sweep_wait(struct task_struct *task, uint64_t sweep)
{
    if (BPF_CORE_READ_BITFIELD_PROBED(task, on_cpu) || (task->__state & TASK_DEAD))
        return false;
    /* A thread that the scheduler has not told us of has yet to run, or waited before the start. */
    if (task->start_time > shared.start_ns && !find_wait(task))
        return false;
    static struct wait from_start; /* one sweep runs at a time, and the stack is short */
    from_start.start_ns = shared.start_ns;
    from_start.woken_ns = task->__state ? 0 : shared.start_ns;
    struct wait *wait = find_or_add_wait(task, &from_start);
    uint64_t start_ns = wait ? wait->start_ns : 0;
    if (!start_ns)
        return false;
    uint64_t age_ns = bpf_ktime_get_ns() - start_ns;
    if ((start_ns != shared.start_ns && age_ns < SWEPT_AGE_NS) ||
        (age_ns < LOCKED_OUT_AGE_NS && !shared.stop_ns && copy_would_block(task))) {
        shared.unwalked_waits = true;
        return false;
    }
    if (wait->walked) {
        wait->scale = 1;
        return false;
    }

    struct walk *walk = workspace_claim();
    bool sent = walk && send_blocked(walk, task, start_ns, sweep);
    if (walk)
        workspace_release(walk);
    if (!sent) {
        shared.sweep_skipped++;
    } else if (*(volatile uint64_t *)&wait->start_ns == start_ns) {
        /* Had the thread run during the copy, no end would follow, and the stack goes unused. */
        wait->tid = visible_tid(address_of(task));
        wait->scale = 1;
        wait->walked = true;
    }
    return true;
}
