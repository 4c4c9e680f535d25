#include "bpf/wait_choice.h"

#include "bpf/random_gap.h"

#include <criterion/criterion.h>
#include <glib.h>
#include <math.h>

#define PERIOD_NS 1000000

/* One thread's waits, alone on a CPU, of kinds whose true and weighed times it keeps. */
struct thread {
    struct wait_choice choice;
    uint64_t now_ns, booked_ns, walks;
    double true_ns[2], weighed_ns[2];
};

static void wait_for(struct thread *thread, int kind, uint64_t length_ns, uint64_t stride_ns)
{
    uint64_t weight_ns = wait_weight_ns(&thread->choice, length_ns, stride_ns, PERIOD_NS);
    thread->true_ns[kind] += (double)length_ns;
    thread->weighed_ns[kind] += (double)weight_ns;
    thread->walks += weight_ns > 0;
}

static void wait_paced(struct thread *thread, int kind, uint64_t length_ns)
{
    uint64_t walks = thread->walks;
    thread->now_ns += length_ns;
    wait_for(thread, kind, length_ns,
             wait_stride_ns(thread->booked_ns, thread->now_ns, LONGEST_STRIDE_NS));
    if (thread->walks > walks)
        wait_book_walk(&thread->booked_ns, thread->now_ns, PERIOD_NS, LONGEST_STRIDE_NS);
}

Test(wait_choice, a_threads_total_is_always_within_a_stride)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    for (int run = 0; run < 200; run++) {
        struct thread thread = {.choice.place = (uint16_t)g_rand_int(random)};
        for (int i = 0; i < 2000; i++) {
            wait_for(&thread, 0, g_rand_int(random) >> g_rand_int_range(random, 7, 25),
                     (uint64_t)g_rand_int_range(random, 0, LONGEST_STRIDE_NS));
            cr_assert_leq(fabs(thread.weighed_ns[0] - thread.true_ns[0]), LONGEST_STRIDE_NS);
        }
    }
}

Test(wait_choice, threads_that_wait_for_less_than_a_stride_add_up)
{
    struct thread sum = {0};
    for (uint32_t place = 0; place <= UINT16_MAX; place += 16) {
        sum.choice = (struct wait_choice){.place = (uint16_t)place};
        wait_for(&sum, 0, 300000, LONGEST_STRIDE_NS);
        wait_for(&sum, 1, 900000, LONGEST_STRIDE_NS);
    }
    for (int kind = 0; kind < 2; kind++)
        cr_assert_float_eq(sum.weighed_ns[kind] / sum.true_ns[kind], 1, 0.02);
}

Test(wait_choice, a_rare_long_wait_weighs_its_own_length_under_any_load)
{
    struct thread thread = {.choice.place = 12345};
    for (int i = 1; i <= 100000; i++)
        wait_for(&thread, i % 5000 == 0, i % 5000 ? 4000 : 6000000, LONGEST_STRIDE_NS);
    cr_assert_eq(thread.weighed_ns[1], thread.true_ns[1]);
}

Test(wait_choice, frequent_waits_are_walked_at_the_sampling_rate_and_share_fairly)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(2);
    struct thread thread = {.choice.place = 40000, .now_ns = 1000000000000};
    for (int i = 0; i < 2000000; i++)
        wait_paced(&thread, i % 2, (uint64_t)g_rand_int_range(random, 1000, i % 2 ? 50000 : 5000));
    double periods = (thread.true_ns[0] + thread.true_ns[1]) / PERIOD_NS;
    cr_assert_float_eq((double)thread.walks / periods, 1, 0.02);
    for (int kind = 0; kind < 2; kind++)
        cr_assert_float_eq(thread.weighed_ns[kind] / thread.true_ns[kind], 1, 0.05);
}

Test(random_gap, is_the_exponential_distributions_quantile)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(3);
    for (int i = 0; i < 10000; i++) {
        uint32_t value = g_rand_int(random) >> g_rand_int_range(random, 0, 32) | 1;
        double expected_ns = -1e9 * log(value / 0x1p32);
        cr_assert_float_eq((double)random_gap_ns(1000000000, value), expected_ns, 4e5);
    }
}
