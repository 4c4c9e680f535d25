/*
 * The CPU clock: which of its ticks become samples, and the samples that it cannot take itself.
 *
 * A sleeping thread's timer has slack, and the kernel fires it with the last other timer in that
 * slack. That is often ours, and never one before ours, so the thread starts just after a tick and
 * may be gone before the next. No timer that was set before the wake can see it. So a thread woken
 * like that is sampled by a stand-in: a BPF timer that starts after the wake, with random gaps. The
 * CPU's own ticks pass over the thread for a few periods. The same goes, more briefly, for any
 * other thread on that CPU, since the sleeper may hand its work on.
 *
 * The kernel also drops a tick that lands in a BPF map's system call, or in another BPF program.
 * The stand-in takes that sample at once. A real-time kernel allows no BPF timers, so there such
 * ticks are counted as lost; its sleepers' timers are soft, and do not wait for ours.
 */
#pragma once

#include "bpf/left_out_cpus.h"
#include "bpf/random_gap.h"
#include "bpf/sample.h"

/* The default of 50 us matters only at high rates, or to a thread that falls in step with us. */
#define HARMLESS_SLACK_NS 64000
#define HARMLESS_SLACKS_PER_PERIOD 16
/* By then, one tick more or less hardly matters to the thread. */
#define STAND_IN_PERIODS 8
/* For other threads, twice the slack, up to this: the longest gap between ticks of one clock. */
#define HANDED_ON_PERIODS 3
#define MOST_CREDITED_TICKS 32
/*
 * A kernel thread that runs the stand-in hides all others. After so many in a row, it rests. That
 * also happens by chance, so a rest is short at first. Each doubles the next, and each good tick
 * takes a little off.
 */
#define MOST_DEFERRALS 3
#define SHORTEST_REST_PERIODS 4
#define LONGEST_REST_NS 1000000000
#define REST_DECAY_TICKS 32
/* Not even the deepest stack takes this long to walk. */
#define ROOMY_PERIOD_NS 1000000
#define TIMER_WAKES 1024
#define TIMER_WORDS 12 /* hold a struct hrtimer */
/* A kernel stack is at least this large, and aligned to it. */
#define KERNEL_STACK_BYTES (16 << 10)

/*
 * A thread's last wake by a timer. A timer that has fired no longer says whom it woke, but it is on
 * that thread's kernel stack, so the stack is the key. Of two that collide, the later wake stays.
 */
struct timer_wake {
    uint64_t stand_in_until_ns; /* 0 if the CPU's ticks can see the thread */
    uint32_t stack;
    bool early;
};
static struct timer_wake timer_wakes[TIMER_WAKES];

ALWAYS_INLINE uint32_t stack_around(uint64_t address)
{
    return (uint32_t)(address / KERNEL_STACK_BYTES);
}

ALWAYS_INLINE struct timer_wake *timer_wake_of(uint32_t stack)
{
    return &timer_wakes[stack % TIMER_WAKES];
}

struct cpu_clock {
    uint64_t timers[CLOCKS_PER_CPU]; /* the addresses of its events' hrtimers, once each has run */
    uint64_t exact_timer;            /* the last other one with no slack: mostly the scheduler's */
    uint64_t all_until_ns;           /* the stand-in samples every thread */
    uint64_t runs_until_ns;          /* it goes on, whomever it finds */
    uint64_t due_ns;                 /* its next tick */
    uint64_t rests_until_ns;
    uint64_t rest_ns;
    uint32_t deferrals;
    uint32_t passed_samples; /* since the stand-in's last tick */
    /*
     * The stand-in's samples, less the ticks that passed over its threads. These threads displace
     * others, which then get more than their share of ticks, and give that many back.
     */
    int32_t owed_ticks;
    uint32_t dropped_tid; /* whose tick the stand-in is to make up for */
    bool ticked;          /* in the timer that is running now */
    bool walked_long;     /* in its last sample */
    bool stand_in_wanted, stand_in_runs;
};
PER_CPU_ARRAY(cpu_clocks, struct cpu_clock);

/* By CPU number. Apart from the rest, since a perf_event program may not use a map with timers. */
struct stand_in {
    struct bpf_timer timer;
};
struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __type(key, uint32_t);
    __type(value, struct stand_in);
} stand_ins SEC(".maps");

ALWAYS_INLINE struct cpu_clock *this_cpu_clock(void)
{
    return bpf_map_lookup_elem(&cpu_clocks, &(uint32_t){0});
}

ALWAYS_INLINE bool is_on_stand_in(const struct cpu_clock *clock, struct task_struct *task,
                                  uint64_t now_ns)
{
    if (!clock->stand_in_runs || task->pid == 0)
        return false;
    if (now_ns < clock->all_until_ns)
        return true;
    uint32_t stack = stack_around(address_of((void *)bpf_task_pt_regs(task)));
    const struct timer_wake *wake = timer_wake_of(stack);
    return wake->stack == stack && now_ns < wake->stand_in_until_ns;
}

/* Is a tick of the CPU's own clock, which found @task running or idle, a sample? */
ALWAYS_INLINE bool tick_counts(struct cpu_clock *clock, struct task_struct *task)
{
    bool stood_in = clock->stand_in_runs && is_on_stand_in(clock, task, bpf_ktime_get_ns());
    if (!stood_in && clock->owed_ticks <= 0)
        return true;
    clock->owed_ticks -= clock->owed_ticks > -MOST_CREDITED_TICKS;
    clock->passed_samples += stood_in && in_scope(task);
    return false;
}

/* For each tick that the kernel delivers, from the perf event at @event. */
ALWAYS_INLINE bool clock_tick(uint64_t event, struct task_struct *task)
{
    struct cpu_clock *clock = this_cpu_clock();
    if (!clock)
        return false;
    uint64_t timer = event + bpf_core_field_offset(struct perf_event, hw.hrtimer);
    if (timer != clock->timers[0] && timer != clock->timers[1]) {
        clock->timers[1] = clock->timers[0];
        clock->timers[0] = timer;
        clock->exact_timer = 0;
    }
    clock->ticked = true;
    return tick_counts(clock, task);
}

/* When a walk begins, or 0 if it cannot last until the next tick. */
ALWAYS_INLINE uint64_t walk_start_ns(void)
{
    return settings.by_cpu_clock && shared.period_ns < ROOMY_PERIOD_NS ? bpf_ktime_get_ns() : 0;
}

/*
 * The kernel silently skips the ticks of @event that fall due while walks keep its timer waiting.
 * One long walk alone is rather a virtual CPU that stood still, and that is nobody's CPU time.
 */
ALWAYS_INLINE void count_skipped_ticks(uint64_t event, uint64_t start_ns)
{
    struct cpu_clock *clock = start_ns ? this_cpu_clock() : NULL;
    if (!clock)
        return;
    uint64_t now_ns = bpf_ktime_get_ns();
    bool walks_long = now_ns - start_ns > shared.period_ns / 2;
    if (walks_long && clock->walked_long) {
        uint64_t due_ns = KERNEL_READ(perf_event, event, hw.hrtimer.node.expires);
        uint64_t period_ns = KERNEL_READ(perf_event, event, hw.sample_period);
        if (due_ns && now_ns > due_ns)
            __sync_fetch_and_add(&shared.lost, (now_ns - due_ns) / period_ns);
    }
    clock->walked_long = walks_long;
}

/*
 * After another's @timer has run. Its function may have freed it, so a probe reads it; a sleeper
 * waits for its own to finish. Hardly any timer but a sleeper's has slack.
 */
ALWAYS_INLINE void note_wake(struct cpu_clock *clock, uint64_t timer)
{
    uint64_t copy[TIMER_WORDS];
    bpf_probe_read_kernel(copy, sizeof(copy), (void *)timer);
    uint64_t latest_ns = copy[bpf_core_field_offset(struct hrtimer, node.expires) / 8];
    uint64_t slack_ns = latest_ns - copy[bpf_core_field_offset(struct hrtimer, _softexpires) / 8];
    if (!slack_ns)
        clock->exact_timer = timer;
    /* A soft timer is in another queue than ours, and so does not wait for it. */
    if (!slack_ns || ((const uint8_t *)copy)[bpf_core_field_offset(struct hrtimer, is_soft)] ||
        this_cpu_is_left_out())
        return;

    uint32_t stack = stack_around(timer);
    struct timer_wake *wake = timer_wake_of(stack);
    uint64_t now_ns = bpf_ktime_get_ns();
    bool early = now_ns < latest_ns;
    bool hidden = slack_ns > HARMLESS_SLACK_NS ||
                  slack_ns * HARMLESS_SLACKS_PER_PERIOD > shared.period_ns ||
                  (early && wake->early && wake->stack == stack);
    *wake = (struct timer_wake){hidden ? now_ns + STAND_IN_PERIODS * shared.period_ns : 0, stack,
                                early};
    if (!hidden || now_ns < clock->rests_until_ns)
        return;
    uint64_t most_ns = HANDED_ON_PERIODS * shared.period_ns;
    uint64_t until_ns = now_ns + (2 * slack_ns < most_ns ? 2 * slack_ns : most_ns);
    if (clock->all_until_ns < until_ns)
        clock->all_until_ns = until_ns;
    clock->runs_until_ns = clock->all_until_ns + shared.period_ns / 2;
    clock->stand_in_wanted = !clock->stand_in_runs;
}

ALWAYS_INLINE void stand_in_start(struct cpu_clock *clock, struct stand_in *stand_in,
                                  uint64_t due_ns, uint64_t now_ns)
{
    clock->due_ns = due_ns;
    uint64_t delay_ns = due_ns > now_ns ? due_ns - now_ns : 0;
    /* Before 6.7 a timer cannot be pinned. It then stays here as long as this CPU has work. */
    bool pins = bpf_core_enum_value_exists(enum bpf_timer_flags___6_7, BPF_F_TIMER_CPU_PIN___6_7);
    bpf_timer_start(&stand_in->timer, delay_ns, pins ? BPF_F_TIMER_CPU_PIN___6_7 : 0);
}

ALWAYS_INLINE uint64_t stand_in_gap_ns(void)
{
    return random_gap_ns(shared.period_ns, bpf_get_prandom_u32());
}

/* Under load, or always on some kernels, soft interrupts are left to these threads. */
ALWAYS_INLINE bool runs_soft_interrupts(struct task_struct *task)
{
    uint32_t start;
    __builtin_memcpy(&start, __builtin_assume_aligned(task->comm, 8), sizeof(start));
    const uint32_t ksof = 0x666f736b, ktim = 0x6d69746b;
    return (task->flags & PF_KTHREAD) && (start == ksof || start == ktim);
}

/* The stand-in cannot see the thread that it was for, so this CPU goes back to its own ticks. */
ALWAYS_INLINE void stand_in_give_up(struct cpu_clock *clock)
{
    uint64_t lost = clock->passed_samples + (clock->dropped_tid != 0);
    if (lost)
        __sync_fetch_and_add(&shared.lost, lost);
    clock->passed_samples = clock->dropped_tid = 0;
    clock->stand_in_runs = false;
}

/* Is the stand-in's tick a sample of @task? Sets its next one, if there is to be one. */
ALWAYS_INLINE bool stand_in_counts(struct cpu_clock *clock, struct stand_in *stand_in,
                                   struct task_struct *task)
{
    uint64_t now_ns = bpf_ktime_get_ns();
    clock->deferrals = runs_soft_interrupts(task) ? clock->deferrals + 1 : 0;
    if (clock->deferrals >= MOST_DEFERRALS) {
        uint64_t rest_ns = 2 * clock->rest_ns + SHORTEST_REST_PERIODS * shared.period_ns;
        clock->rest_ns = rest_ns < LONGEST_REST_NS ? rest_ns : LONGEST_REST_NS;
        clock->rests_until_ns = now_ns + clock->rest_ns;
        stand_in_give_up(clock);
        return false;
    }
    bool serves = !clock->deferrals && is_on_stand_in(clock, task, now_ns);
    if (!clock->deferrals) {
        clock->passed_samples = 0;
        clock->rest_ns -= clock->rest_ns / REST_DECAY_TICKS;
    }
    clock->stand_in_runs = !shared.stop_ns && (serves || now_ns < clock->runs_until_ns);
    /* A gap begins when the last tick was due, or each tick's lateness would lower the rate. */
    uint64_t last_ns = clock->due_ns + shared.period_ns > now_ns ? clock->due_ns : now_ns;
    if (clock->stand_in_runs)
        stand_in_start(clock, stand_in, last_ns + stand_in_gap_ns(), now_ns);

    uint32_t dropped_tid = clock->dropped_tid;
    clock->dropped_tid = 0;
    if (dropped_tid && dropped_tid != (uint32_t)task->pid)
        __sync_fetch_and_add(&shared.lost, 1);
    if (dropped_tid)
        return dropped_tid == (uint32_t)task->pid;
    clock->owed_ticks += serves;
    return serves && !shared.stop_ns;
}

/* Runs as its interrupt ends, on top of the thread that was interrupted. */
static int stand_in_tick(void *map __attribute__((unused)), uint32_t *cpu,
                         struct stand_in *stand_in)
{
    struct task_struct *task = bpf_get_current_task_btf();
    struct cpu_clock *clock = bpf_map_lookup_percpu_elem(&cpu_clocks, &(uint32_t){0}, *cpu);
    if (!clock)
        return 0;
    if (*cpu != bpf_get_smp_processor_id())
        stand_in_give_up(clock);
    else if (stand_in_counts(clock, stand_in, task) && in_scope(task))
        take_sample(
            NULL, task,
            &(struct occasion){shared.period_ns, sample_time_ns(), true, FROM_TIMER, false});
    return 0;
}

/* After a timer of ours whose tick the kernel dropped. Would that have been a sample? */
ALWAYS_INLINE bool note_dropped_tick(struct cpu_clock *clock)
{
    struct task_struct *task = bpf_get_current_task_btf();
    if (shared.stop_ns || !tick_counts(clock, task) || !in_scope(task))
        return false;
    if (clock->dropped_tid)
        __sync_fetch_and_add(&shared.lost, 1);
    clock->dropped_tid = (uint32_t)task->pid;
    return true;
}

/*
 * After any timer's function has run, so that a thread which it woke keeps this CPU from idling.
 * This runs for each of the scheduler's ticks too, with cold caches, so the usual case ends at
 * once.
 */
ALWAYS_INLINE void clock_timer_expired(uint64_t timer)
{
    struct cpu_clock *clock = this_cpu_clock();
    if (!clock || timer == clock->exact_timer)
        return;
    if (clock->ticked) {
        clock->ticked = false;
        return;
    }
    bool dropped = false;
    if (timer == clock->timers[0] || timer == clock->timers[1])
        dropped = note_dropped_tick(clock);
    else if (!settings.real_time)
        note_wake(clock, timer);
    if (settings.real_time)
        stand_in_give_up(clock);
    if (settings.real_time || (!dropped && !clock->stand_in_wanted))
        return;
    struct stand_in *stand_in =
        bpf_map_lookup_elem(&stand_ins, &(uint32_t){bpf_get_smp_processor_id()});
    if (!stand_in)
        return;
    if (bpf_timer_set_callback(&stand_in->timer, stand_in_tick) == 0) {
        clock->stand_in_runs |= clock->stand_in_wanted;
        uint64_t now_ns = bpf_ktime_get_ns();
        stand_in_start(clock, stand_in, now_ns + (clock->dropped_tid ? 0 : stand_in_gap_ns()),
                       now_ns);
    }
    clock->stand_in_wanted = false;
}

static long stand_in_set_up_loop(uint32_t cpu, void *context __attribute__((unused)))
{
    const uint64_t monotonic = 1;
    struct stand_in *stand_in = bpf_map_lookup_elem(&stand_ins, &cpu);
    return !stand_in || bpf_timer_init(&stand_in->timer, &stand_ins, monotonic) != 0;
}

/* For a syscall program, once: this allocates, which is better not done in an interrupt. */
ALWAYS_INLINE void stand_ins_set_up(void)
{
    bpf_loop(MOST_CPUS, stand_in_set_up_loop, NULL, 0);
}
