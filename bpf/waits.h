/*
 * Off-CPU time. Every wait in the target is timed, and judged when it ends (see wait_choice.h).
 *
 * When the scheduler switches to a thread, its memory is not yet readable. So for a wait that is to
 * be walked, we ring a doorbell: an interrupt to this CPU, which arrives as soon as the switch is
 * done, while the thread's stack is still as it was. Waits that have not ended are in sweep.h.
 */
#pragma once

#include "bpf/blocked_stack.h"
#include "bpf/futexes.h"
#include "bpf/left_out_cpus.h"
#include "bpf/sample.h"
#include "bpf/thread_list.h"
#include "bpf/waker_choice.h"

struct wait {
    /* What came before is counted. 0 while the thread runs. Whoever swaps it, counts from there. */
    uint64_t since_ns;
    uint64_t woken_ns; /* 0 until it is runnable */
    uint64_t left_ns;  /* 0 unless it has been moved out of the target */
    struct wait_choice choice;
    uint32_t state;       /* enum thread_state */
    struct waking waking; /* userspace cuts this off the map's values, unless settings.wakers */
};

/* Preallocated: an allocation under the scheduler's locks could wake a thread, and deadlock. */
struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(key_size, sizeof(uint32_t)); /* the thread, in the initial PID namespace */
    __uint(value_size, sizeof(struct wait));
} waits SEC(".maps");

/* A wait that has ended on this CPU, or a wake-up (wakers.h), that lacks only its user stack. */
struct ended_wait {
    uint64_t booked_ns; /* for wait_stride_ns() */
    uint32_t tid;       /* 0 if there is none */
    uint64_t user_sp, user_pc;
    struct sample_header header;
    uint64_t kernel_pcs[MAX_KERNEL_FRAMES];
};
PER_CPU_ARRAY(ended_waits, struct ended_wait);

/* Perf events that ask for an interrupt each time that they are written to. Nobody reads them. */
struct {
    __uint(type, BPF_MAP_TYPE_PERF_EVENT_ARRAY);
    __uint(key_size, sizeof(uint32_t));
    __uint(value_size, sizeof(uint32_t));
} doorbells SEC(".maps");

ALWAYS_INLINE struct wait *find_wait(uint32_t tid)
{
    return bpf_map_lookup_elem(&waits, &tid);
}

ALWAYS_INLINE struct wait *add_wait(uint32_t tid)
{
    static const struct wait none; /* not on the stack, which the walk needs */
    bpf_map_update_elem(&waits, &tid, &none, BPF_NOEXIST);
    struct wait *wait = find_wait(tid);
    if (wait)
        wait->choice.place = (uint16_t)bpf_get_prandom_u32();
    else
        __sync_fetch_and_add(&shared.lost, 1);
    return wait;
}

/* The agent leaves out the kernel's own threads: there are many, and they mostly wait for work. */
ALWAYS_INLINE bool is_left_out(unsigned task_flags)
{
    return settings.continuous && (task_flags & PF_KTHREAD);
}

/* Nor does it time waits on a CPU under nohz_full. */
ALWAYS_INLINE bool is_on_spared_cpu(void)
{
    return settings.continuous && this_cpu_is_left_out();
}

ALWAYS_INLINE bool is_timed(struct task_struct *task)
{
    return !is_left_out(task->flags) && in_scope(task);
}

ALWAYS_INLINE enum thread_state waiting_state(unsigned task_state)
{
    if (!task_state)
        return THREAD_RUNNABLE;
    bool counts_as_load =
        (task_state & (TASK_UNINTERRUPTIBLE | TASK_NOLOAD)) == TASK_UNINTERRUPTIBLE;
    return counts_as_load ? THREAD_UNINTERRUPTIBLE : THREAD_ASLEEP;
}

ALWAYS_INLINE void begin_wait(uint32_t tid, unsigned task_state, uint64_t now_ns)
{
    struct wait *wait = find_wait(tid) ?: add_wait(tid);
    if (!wait)
        return;
    wait->state = waiting_state(task_state);
    wait->woken_ns = task_state ? 0 : now_ns;
    wait->left_ns = 0;
    if (settings.wakers)
        wait->waking.waker = wait->waking.stride_ns = 0;
    arch_store_release(&wait->since_ns, now_ns);
}

/* For a thread of the target whose wait, if it is in one, the scheduler did not tell us of. */
OUTLINED int notice_wait(uint64_t task)
{
    const struct task_struct *thread = (const void *)task;
    uint32_t tid = (uint32_t)BPF_CORE_READ(thread, pid);
    unsigned task_state = BPF_CORE_READ(thread, __state);
    const struct wait *wait = find_wait(tid);
    if ((wait && wait->since_ns) || task_state & (TASK_DEAD | TASK_NEW) ||
        BPF_CORE_READ_BITFIELD_PROBED(thread, on_cpu) || is_left_out(BPF_CORE_READ(thread, flags)))
        return 0;
    begin_wait(tid, task_state, bpf_ktime_get_ns());
    /* It may have run and ended meanwhile, and then nothing else would free this. */
    if (BPF_CORE_READ(thread, __state) & TASK_DEAD)
        bpf_map_delete_elem(&waits, &tid);
    return 0;
}

ALWAYS_INLINE uint64_t clamped(uint64_t value, uint64_t least, uint64_t most)
{
    return value < least ? least : value > most ? most : value;
}

/* The part of a wait that was in the target and in the recording. It may be empty. */
struct span {
    uint64_t from_ns, until_ns;
};

ALWAYS_INLINE struct span counted_span(const struct wait *wait, uint64_t since_ns, uint64_t now_ns)
{
    uint64_t start_ns = shared.start_ns ?: now_ns;
    uint64_t from_ns = since_ns > start_ns ? since_ns : start_ns;
    uint64_t until_ns = clamped(now_ns, 0, shared.stop_ns ?: now_ns);
    until_ns = clamped(until_ns, 0, wait->left_ns ?: now_ns);
    return (struct span){from_ns, until_ns > from_ns ? until_ns : from_ns};
}

/* Gives @header the wait's times, and @span's length as its weight. */
ALWAYS_INLINE void time_wait(struct sample_header *header, const struct wait *wait,
                             struct span span)
{
    header->state = (uint8_t)wait->state;
    header->time_ns = span.from_ns;
    header->weight = span.until_ns - span.from_ns;
    header->runnable_ns =
        span.until_ns - clamped(wait->woken_ns ?: span.until_ns, span.from_ns, span.until_ns);
    if (settings.wakers)
        header->waker = wait->waking.waker;
    if (wait->left_ns)
        header->cgroup_id = shared.cgroup_id;
}

/* Keeps the record, which has all but @task's user stack, and releases the workspace. */
ALWAYS_INLINE void ring_doorbell(void *context, struct task_struct *task, struct ended_wait *ended,
                                 struct walk *walk)
{
    bpf_probe_read_kernel(&ended->header, sizeof(ended->header) + sizeof(ended->kernel_pcs),
                          &walk->source.record);
    workspace_release(walk);

    bpf_probe_read_kernel(&ended->user_sp, sizeof(uint64_t), &user_regs(task)->sp);
    bpf_probe_read_kernel(&ended->user_pc, sizeof(uint64_t), &user_regs(task)->pc);
    ended->tid = (uint32_t)task->pid;
    if (!settings.real_time)
        bpf_perf_event_output(context, &doorbells, BPF_F_CURRENT_CPU, &ended->tid,
                              sizeof(ended->tid));
}

/* For the wait that @task is coming out of. */
ALWAYS_INLINE void ask_for_walk(void *context, struct task_struct *task, struct ended_wait *ended,
                                const struct wait *wait, struct span span, uint64_t weight_ns)
{
    struct walk *walk = workspace_claim();
    if (!walk) {
        __sync_fetch_and_add(&shared.lost, 1);
        return;
    }
    struct sample_record *record = &walk->source.record;
    begin_record(walk, task);
    walk_blocked_kernel_stack(walk, task);
    time_wait(&record->header, wait, span);
    if (weight_ns != record->header.weight)
        record->header.runnable_ns = record->header.runnable_ns * weight_ns / record->header.weight;
    record->header.weight = weight_ns;
    record->header.stop = has_user_stack(task) ? STOP_RESUMED : STOP_KERNEL_ONLY;
    add_lock(walk, task);
    ring_doorbell(context, task, ended, walk);
}

/* The thread has moved on, so the wait keeps its time and its kernel frames alone. */
ALWAYS_INLINE void give_up_walk(struct ended_wait *ended)
{
    uint64_t size = sample_bytes(&ended->header);
    send_record(&ended->header, at_most(size, sizeof(ended->header) + sizeof(ended->kernel_pcs)));
    ended->tid = 0;
}

/* For any interrupt that may be the doorbell. */
ALWAYS_INLINE void waits_answer_doorbell(void)
{
    struct ended_wait *ended = bpf_map_lookup_elem(&ended_waits, &(uint32_t){0});
    struct task_struct *task = bpf_get_current_task_btf();
    struct walk *walk = ended && ended->tid ? workspace_claim() : NULL;
    if (!walk)
        return;
    struct sample_record *record = &walk->source.record;
    record->header = ended->header;
    if (walk_prepare(walk, task) && walk->source.saved.sp == ended->user_sp &&
        walk->source.saved.pc == ended->user_pc) {
        walk_mend_leaf(walk, task, true);
        walk_user_stack(walk, task);
    }
    bpf_probe_read_kernel(
        SAMPLE_SECTION(record, SECTION_KERNEL_PCS),
        8 * at_most(record->header.section_words[SECTION_KERNEL_PCS], MAX_KERNEL_FRAMES),
        ended->kernel_pcs);
    ended->tid = 0;
    add_title(record, task);
    if (settings.context && record->header.state != THREAD_WAKING)
        add_context(walk, task);
    send_sample(walk, false);
    workspace_release(walk);
}

/* @task is about to get this CPU. */
ALWAYS_INLINE void end_wait(void *context, struct task_struct *task, struct wait *wait,
                            struct ended_wait *ended, uint64_t now_ns)
{
    uint64_t since_ns = __sync_lock_test_and_set(&wait->since_ns, 0);
    struct span span = counted_span(wait, since_ns, now_ns);
    if (!since_ns || span.until_ns == span.from_ns || is_on_spared_cpu())
        return;
    uint64_t longest_ns = settings.continuous ? LONGEST_CONTINUOUS_STRIDE_NS : LONGEST_STRIDE_NS;
    uint64_t stride_ns = wait_stride_ns(ended->booked_ns, now_ns, longest_ns);
    /* wakers_note() misses a wake-up that begins while the thread is still leaving its CPU. */
    if (settings.wakers && !wait->woken_ns && !wait->left_ns)
        wait->woken_ns = since_ns;
    if (settings.wakers && wait->waking.waker) {
        stride_ns = clamped(stride_ns, wait->waking.stride_ns, longest_ns);
        waking_note_runnable(&wait->waking, now_ns - (wait->woken_ns ?: now_ns));
    }
    uint64_t weight_ns =
        wait_weight_ns(&wait->choice, span.until_ns - span.from_ns, stride_ns, shared.period_ns);
    if (weight_ns) {
        wait_book_walk(&ended->booked_ns, now_ns, shared.period_ns, longest_ns);
        ask_for_walk(context, task, ended, wait, span, weight_ns);
    }
}

ALWAYS_INLINE void waits_switch(void *context, struct task_struct *previous, unsigned task_state,
                                struct task_struct *next)
{
    uint32_t previous_tid = (uint32_t)previous->pid;
    if (task_state & TASK_DEAD)
        bpf_map_delete_elem(&waits, &previous_tid);
    bool leaving = !(task_state & TASK_DEAD) && is_timed(previous) && !is_on_spared_cpu();
    /* A thread can leave a cgroup as it waits, so its wait must end wherever it is. */
    bool may_have_waited = settings.scope == IN_CGROUP ? next->pid != 0 : is_timed(next);
    struct wait *wait = may_have_waited ? find_wait((uint32_t)next->pid) : NULL;
    struct ended_wait *ended = bpf_map_lookup_elem(&ended_waits, &(uint32_t){0});
    if (!ended)
        return;
    /* It may be leaving again before its system call has ended. */
    if (ended->tid && settings.real_time)
        waits_answer_doorbell();
    if (ended->tid)
        give_up_walk(ended);
    if (!leaving && !wait)
        return;

    uint64_t now_ns = bpf_ktime_get_ns();
    if (leaving)
        begin_wait(previous_tid, task_state, now_ns);
    if (wait)
        end_wait(context, next, wait, ended, now_ns);
}

ALWAYS_INLINE void waits_wake(struct task_struct *task)
{
    struct wait *wait = is_timed(task) ? find_wait((uint32_t)task->pid) : NULL;
    if (wait && wait->since_ns && !wait->woken_ns)
        wait->woken_ns = bpf_ktime_get_ns();
}

/* A thread that calls exec takes the first thread's ID, so no thread will end with its old one. */
ALWAYS_INLINE void waits_exec(struct task_struct *task, uint32_t old_tid)
{
    if (old_tid != (uint32_t)task->pid)
        bpf_map_delete_elem(&waits, &old_tid);
}

/* The cgroup of the thread at @task has changed. */
OUTLINED int waits_move(uint64_t task, bool is_in_target)
{
    struct wait *wait = find_wait((uint32_t)KERNEL_READ(task_struct, task, pid));
    uint64_t since_ns = wait ? wait->since_ns : 0, now_ns = bpf_ktime_get_ns();
    if (!since_ns)
        return is_in_target ? notice_wait(task) : 0;
    if (!is_in_target) {
        wait->left_ns = wait->left_ns ?: now_ns;
    } else if (wait->left_ns) {
        /* It is back within one wait, so move what is not yet counted up to the present. */
        struct span span = counted_span(wait, since_ns, now_ns);
        __sync_val_compare_and_swap(&wait->since_ns, since_ns,
                                    now_ns - (span.until_ns - span.from_ns));
        wait->left_ns = 0;
    }
    return 0;
}

struct moved_threads {
    uint64_t thread;
    uint64_t is_in_target;
};

static long moved_thread_loop(uint32_t index __attribute__((unused)), struct moved_threads *moved)
{
    waits_move(moved->thread, moved->is_in_target);
    moved->thread = next_thread(moved->thread);
    return !moved->thread;
}

/* @task, or its whole process, has been moved to @cgroup. */
ALWAYS_INLINE void waits_change_cgroup(uint64_t cgroup, uint64_t task, bool whole_process)
{
    struct moved_threads moved = {whole_process ? first_thread(task) : task,
                                  is_under_target_cgroup(cgroup)};
    /* Interrupts are off, as they are for the kernel's own loop over these threads. */
    if (moved.is_in_target || find_wait((uint32_t)KERNEL_READ(task_struct, task, pid)))
        bpf_loop(whole_process ? MAX_PIDS : 1, moved_thread_loop, &moved, 0);
}
