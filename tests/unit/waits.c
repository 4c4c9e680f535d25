#include "sampler/waits.h"

#include <criterion/criterion.h>
#include <glib.h>
#include <unistd.h>

/* Weights by the stack's one frame, and by state. */
struct sums {
    uint64_t ns[2][THREAD_RUNNABLE + 1];
};

static void add_up(const struct sample_record *record, struct sample_header header,
                   bool deferred G_GNUC_UNUSED, void *context)
{
    struct sums *sums = context;
    sums->ns[record->words[0]][header.state] += header.weight;
}

static void add_stack(struct waits *waits, uint32_t tid, uint64_t start_ns, uint64_t frame)
{
    struct sample_record sample = {
        .header = {.state = THREAD_ASLEEP, .user_depth = 1, .tid = tid, .time_ns = start_ns},
        .words = {frame},
    };
    waits_add_stack(waits, &sample, false);
}

Test(waits, a_stack_and_its_end_meet_in_either_order_and_a_lone_half_counts_nothing)
{
    struct sums sums = {0};
    struct waits *waits = waits_new(add_up, &sums);
    struct wait_end_record end = {
        .scale = 1, .tid = 7, .start_ns = 1, .blocked_ns = 900, .runnable_ns = 100};
    add_stack(waits, 7, 1, 0);
    waits_add_end(waits, &end);
    end.start_ns = 2;
    waits_add_end(waits, &end);
    add_stack(waits, 7, 2, 0);
    add_stack(waits, 7, 3, 1);
    waits_flush(waits);
    waits_free(waits);

    cr_assert_eq(sums.ns[0][THREAD_ASLEEP], 1800);
    cr_assert_eq(sums.ns[0][THREAD_RUNNABLE], 200);
    cr_assert_eq(sums.ns[1][THREAD_ASLEEP] + sums.ns[1][THREAD_RUNNABLE], 0);
}

Test(waits, subsampling_keeps_a_sites_total_and_splits_it_by_time_not_by_count)
{
    const uint16_t scale = 20;
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    struct sums sums = {0};
    struct waits *waits = waits_new(add_up, &sums);
    uint64_t truth_ns[2] = {0}, passed_over_ns = 0;
    /* Enough for several batches. One stack waits nine times as often, a ninth as long. */
    for (uint64_t start_ns = 1; start_ns < 1500000; start_ns++) {
        uint64_t frame = g_rand_int_range(random, 0, 10) == 0;
        uint64_t length_ns = (frame ? 9ULL : 1ULL) * g_rand_int_range(random, 5000, 15000);
        truth_ns[frame] += length_ns;
        if (g_rand_int_range(random, 0, scale)) {
            passed_over_ns += length_ns;
            continue;
        }
        add_stack(waits, 7, start_ns, frame);
        waits_add_end(waits, &(struct wait_end_record){.scale = scale,
                                                       .tid = 7,
                                                       .start_ns = start_ns,
                                                       .blocked_ns = length_ns,
                                                       .passed_over_ns = passed_over_ns});
        passed_over_ns = 0;
    }
    waits_add_end(waits, &(struct wait_end_record){.tid = 7, .passed_over_ns = passed_over_ns});
    waits_flush(waits);
    waits_free(waits);

    double total_ns = (double)(sums.ns[0][THREAD_ASLEEP] + sums.ns[1][THREAD_ASLEEP]);
    cr_assert_float_eq(total_ns / (double)(truth_ns[0] + truth_ns[1]), 1, 1e-5);
    cr_assert_float_eq((double)sums.ns[1][THREAD_ASLEEP] / (double)truth_ns[1], 1, 0.02);
}

static void add_end(struct waits *waits, uint32_t tid, uint64_t start_ns, uint64_t blocked_ns)
{
    waits_add_end(waits,
                  &(struct wait_end_record){
                      .scale = 1, .tid = tid, .start_ns = start_ns, .blocked_ns = blocked_ns});
}

Test(waits, a_half_is_kept_while_its_thread_may_be_waiting_and_dropped_long_after_it_cannot_be)
{
    const uint32_t sleeper = (uint32_t)getppid(), busy = (uint32_t)getpid(), gone = MAX_PIDS;
    struct sums sums = {0};
    struct waits *waits = waits_new(add_up, &sums);
    add_stack(waits, sleeper, 1, 0);
    add_stack(waits, busy, 1, 0);
    add_stack(waits, gone, 1, 0);
    add_end(waits, gone, 2, 1000);
    for (uint64_t hour = 1; hour <= 2; hour++) {
        add_stack(waits, busy, hour * 3600000000000, 1);
        add_end(waits, busy, hour * 3600000000000, 1);
        waits_flush(waits);
    }
    add_end(waits, sleeper, 1, 1);
    add_end(waits, busy, 1, 10);
    add_end(waits, gone, 1, 100);
    add_stack(waits, gone, 2, 0);
    waits_flush(waits);
    waits_free(waits);
    cr_assert_eq(sums.ns[0][THREAD_ASLEEP], 1);
}
