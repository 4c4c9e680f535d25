/*
 * Wakers: the stacks that end waits. waker_choice.h says which are walked.
 *
 * A walked wake-up gets a number, and goes to userspace as a record of its own. The waits that it
 * ended carry that number. The waker's user stack is walked by the doorbell of waits.h, so that
 * no further program has to hold the walker, and no scheduler lock is held for the walk.
 *
 * No helper tells whether we are in an interrupt. So every record has its kernel frames, and
 * userspace reads that from them (stacks/waker_table.c).
 */
#pragma once

#include "bpf/waits.h"

struct waker_budget {
    uint64_t booked_ns, holds_booked_ns; /* for wait_stride_ns() */
    uint64_t context; /* of the wake-up that is in this CPU's struct ended_wait, if one is */
};
PER_CPU_ARRAY(waker_budgets, struct waker_budget);

static uint32_t wakers_numbered;

/* Sends the current task's stack. Returns the wake-up's number. */
ALWAYS_INLINE uint32_t walk_waker(void *context, struct task_struct *waker,
                                  struct ended_wait *ended, struct waker_budget *budget)
{
    /* With interrupts off, one loop may wake many threads before the doorbell is answered. */
    uint64_t place = address_of(context);
    if (ended->tid && ended->header.state == THREAD_WAKING && budget->context == place)
        return ended->header.waker;
    struct walk *walk = workspace_claim();
    if (!walk)
        return WAKER_UNKNOWN;
    struct sample_header *header = &walk->source.record.header;
    begin_record(walk, waker);
    add_kernel_frames(walk, context, waker, &(struct occasion){.kernel_origin = FROM_TRACEPOINT});
    uint32_t number = FIRST_WAKER + (__sync_fetch_and_add(&wakers_numbered, 1) & 0x7fffffff);
    header->waker = number;
    header->state = THREAD_WAKING;
    header->weight = 1;
    header->is_outsider = !in_scope(waker);
    if (!header->is_outsider && has_user_stack(waker))
        header->stop = STOP_RESUMED;
    if (header->stop == STOP_RESUMED && !ended->tid) {
        budget->context = place;
        ring_doorbell(context, waker, ended, walk);
    } else {
        send_walked(walk, false);
        workspace_release(walk);
    }
    return number;
}

/* The current task's last wake-up, if that was on @futex and it is now calling that futex. */
ALWAYS_INLINE struct waking *earlier_waking(struct task_struct *waker, uint64_t futex)
{
    struct wait *own = futex ? find_wait((uint32_t)waker->pid) : NULL;
    if (!own || own->waking.futex != futex || futex_call_of(waker).address != futex)
        return NULL;
    own->waking.passes_on = true;
    return &own->waking;
}

/* Takes the walk from this CPU's budget, if it is wanted. */
ALWAYS_INLINE bool wants_waker(struct wait *wait, struct waker_budget *budget, uint64_t blocked_ns,
                               uint64_t now_ns)
{
    struct waking *waking = &wait->waking;
    waking->stride_ns = (uint32_t)wait_stride_ns(budget->booked_ns, now_ns, LONGEST_STRIDE_NS);
    if (wait_may_be_walked(&wait->choice, waking, blocked_ns, shared.period_ns)) {
        wait_book_walk(&budget->booked_ns, now_ns, shared.period_ns, LONGEST_STRIDE_NS);
        return true;
    }
    uint64_t least_ns = wait_stride_ns(budget->holds_booked_ns, now_ns, LONGEST_STRIDE_NS);
    if (!waking->futex || !waking->passes_on ||
        now_ns - waking->hold.from_ns < SHORTEST_HOLD_NS + least_ns)
        return false;
    wait_book_walk(&budget->holds_booked_ns, now_ns, shared.period_ns / HOLDS_PER_PERIOD,
                   LONGEST_STRIDE_NS);
    return true;
}

/* The current task, or an interrupt on top of it, is about to wake @task. Does waits_wake()'s work.
 */
ALWAYS_INLINE void wakers_note(void *context, struct task_struct *task)
{
    struct wait *wait = in_scope(task) ? find_wait((uint32_t)task->pid) : NULL;
    uint64_t since_ns = wait && !wait->woken_ns ? wait->since_ns : 0;
    struct ended_wait *ended = bpf_map_lookup_elem(&ended_waits, &(uint32_t){0});
    struct waker_budget *budget = bpf_map_lookup_elem(&waker_budgets, &(uint32_t){0});
    if (!since_ns || !ended || !budget)
        return;
    uint64_t now_ns = wait->woken_ns = bpf_ktime_get_ns();
    if (shared.stop_ns)
        return;
    struct task_struct *waker = bpf_get_current_task_btf();
    struct waking *waking = &wait->waking;
    if (waker->pid == 0) { /* idle */
        waking->futex = 0;
        waking->waker = WAKER_INTERRUPT;
        return;
    }

    waking->at_ns = now_ns;
    waking->futex = futex_call_of(task).address;
    waking->hold = hold_to_blame(earlier_waking(waker, waking->futex), since_ns, now_ns);
    if (waking->hold.waker == WAKER_UNKNOWN && wants_waker(wait, budget, now_ns - since_ns, now_ns))
        waking->hold.waker = walk_waker(context, waker, ended, budget);
    waking->waker = (uint32_t)waking->hold.waker;
}
