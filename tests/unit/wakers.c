#include "profile/wakers.h"

#include "bpf/waker_choice.h"
#include "profile/capture.h"
#include "profile/labels.h"
#include "profile/merge.h"
#include "stacks/waker_table.h"

#include <criterion/criterion.h>

#define PERIOD_NS 1000000

Test(waker_choice, a_wait_that_gets_its_cpu_in_the_usual_time_is_never_walked_without_its_waker)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    struct wait_choice choice = {.place = 777};
    struct waking waking = {.usual_runnable_ns = 2000};
    unsigned waits = 0, wakers = 0;
    for (int i = 0; i < 200000; i++) {
        uint64_t blocked_ns = g_rand_int(random) >> g_rand_int_range(random, 10, 22);
        waking.stride_ns = (uint32_t)g_rand_int_range(random, 0, LONGEST_STRIDE_NS);
        bool has_waker = wait_may_be_walked(&choice, &waking, blocked_ns, PERIOD_NS);
        bool walked = wait_weight_ns(
            &choice, blocked_ns + (uint64_t)g_rand_int_range(random, 0, 6000),
            waking.stride_ns + (uint64_t)g_rand_int_range(random, 0, 1000), PERIOD_NS);
        cr_assert(has_waker || !walked);
        waits += walked;
        wakers += has_waker;
    }
    cr_assert_lt(wakers, waits + waits / 10);
}

Test(waker_choice, the_longer_hold_within_the_wait_is_blamed)
{
    struct waking earlier = {.at_ns = 1000, .hold = {100, 1000, FIRST_WAKER}};
    cr_assert_eq(hold_to_blame(&earlier, 200, 1010).waker, FIRST_WAKER);
    /* The waker itself held it for longer, or for longer within this wait. */
    cr_assert_eq(hold_to_blame(&earlier, 200, 2000).waker, WAKER_UNKNOWN);
    cr_assert_eq(hold_to_blame(&earlier, 200, 2000).from_ns, 1000);
    cr_assert_eq(hold_to_blame(&earlier, 995, 1010).waker, WAKER_UNKNOWN);
    /* The other hold was over before the wait began. */
    cr_assert_eq(hold_to_blame(&earlier, 1005, 1010).waker, WAKER_UNKNOWN);
    cr_assert_eq(hold_to_blame(NULL, 200, 1010).from_ns, 200);
}

/* @frames are outermost first, and end with `_[k]` in the kernel. */
static uint32_t stack_of(struct profile *profile, const char *frames)
{
    g_auto(GStrv) names = g_strsplit(frames, ";", 0);
    uint32_t depth = g_strv_length(names), locations[16];
    for (uint32_t i = 0; i < depth; i++) {
        char *suffix = strstr(names[i], "_[k]");
        if (suffix)
            *suffix = '\0';
        struct profile_mapping mapping = {.kind = suffix ? CODE_KERNEL : CODE_NATIVE};
        string_id name = profile_intern(profile, names[i]);
        struct profile_line line = {
            profile_add_function(profile,
                                 &(struct profile_function){.name = name, .system_name = name}),
            0};
        locations[depth - 1 - i] = profile_add_named_location(
            profile, profile_share_mapping(profile, &mapping), 0, 0, &line, 1);
    }
    return profile_add_stack(profile, locations, depth);
}

static char *spell(const struct profile *profile, uint32_t stack)
{
    GString *text = g_string_new(NULL);
    for (uint32_t i = profile_stack(profile, stack)->depth; i-- > 0;) {
        uint32_t line = profile_location(profile, profile_frames(profile, stack)[i])->first_line;
        string_id name = profile_function(profile, profile_line(profile, line)->function)->name;
        g_string_append_printf(text, "%s%s", profile_string(profile, name), i ? ";" : "");
    }
    return g_string_free(text, false);
}

static void keep(const struct profile_sample *wait, void *waits)
{
    g_array_append_vals(waits, wait, 1);
}

Test(wakers, each_wait_meets_its_waker_in_any_order_and_keeps_it_through_a_capture)
{
    static const struct {
        const char *frames, *shown;
        enum stop_reason stop;
        bool is_outsider, is_lost;
    } cases[] = {
        {"main;post;try_to_wake_up_[k]", "[woken by p];main;post;try_to_wake_up",
         .stop = STOP_COMPLETE},
        {"post;try_to_wake_up_[k]", "[woken by p];[no-cfi];post;try_to_wake_up",
         .stop = STOP_NO_CFI},
        {"secret_[k];try_to_wake_up_[k]", "[woken by p]", STOP_KERNEL_ONLY, .is_outsider = true},
        {"main;try_to_wake_up_[k]", "[woken by unknown]", STOP_COMPLETE, .is_lost = true},
        {"main;nameless_[k]", "[woken by unknown]", .stop = STOP_COMPLETE},
        {"main;el0t_64_irq_[k];try_to_wake_up_[k]", "[woken by interrupt]", .stop = STOP_COMPLETE},
        {"__dev_queue_xmit_[k];__do_softirq_[k];run_timer_softirq_[k];try_to_wake_up_[k]",
         "[woken by interrupt]", .stop = STOP_COMPLETE},
        {"run_ksoftirqd_[k];__do_softirq_[k];process_backlog_[k];try_to_wake_up_[k]",
         "[woken by interrupt]", .stop = STOP_KERNEL_ONLY},
        {"__dev_queue_xmit_[k];__do_softirq_[k];process_backlog_[k];try_to_wake_up_[k]",
         "[woken by p];__dev_queue_xmit;__do_softirq;process_backlog;try_to_wake_up",
         .stop = STOP_COMPLETE},
    };
    enum {
        COUNT = G_N_ELEMENTS(cases)
    };
    for (uint32_t seed = 0; seed < 20; seed++) {
        g_autoptr(GRand) random = g_rand_new_with_seed(seed);
        autoptr(profile) profile = profile_new();
        profile->type = profile->unit = profile_intern(profile, "nanoseconds");
        g_autoptr(GArray) waits = g_array_new(false, false, sizeof(struct profile_sample));
        struct waker_table *table = waker_table_new(profile, keep, waits);
        uint32_t stacks[COUNT], order[2 * COUNT];
        for (uint32_t i = 0; i < 2 * COUNT; i++) {
            uint32_t other = (uint32_t)g_rand_int_range(random, 0, (int)i + 1);
            order[i] = other == i ? i : order[other];
            order[other] = i;
        }
        for (uint32_t i = 0; i < 2 * COUNT; i++) {
            uint32_t at = order[i] / 2;
            stacks[at] = stack_of(profile, cases[at].frames);
            /* A time keeps the samples apart, and tells which is which. */
            struct profile_sample wait = {stack_of(profile, "wait"), .weight = 1,
                                          .time_ns = at + 1};
            if (order[i] % 2)
                waker_table_join(table, &wait, FIRST_WAKER + at);
            else if (!cases[at].is_lost)
                waker_table_add(table, &(struct walked_waker){FIRST_WAKER + at, at, cases[at].stop,
                                                              cases[at].is_outsider, "p"});
        }
        waker_table_flush(table);
        for (guint i = 0; i < waits->len; i++) {
            struct profile_sample *wait = &g_array_index(waits, struct profile_sample, i);
            waker_table_resolve(table, wait, stacks);
            profile_add_sample(profile, wait);
        }
        waker_table_free(table);

        g_autoptr(GBytes) bytes = capture_encode(profile, true);
        autoptr(profile) read =
            capture_decode(g_bytes_get_data(bytes, NULL), g_bytes_get_size(bytes), NULL, NULL);
        autoptr(profile) copy = profile_new();
        cr_assert(profile_merge(copy, read, NULL, NULL));
        profile_join_wakers(copy);
        profile_join_wakers(copy);
        cr_assert_eq(copy->samples->len, COUNT);
        for (uint32_t i = 0; i < COUNT; i++) {
            g_autofree char *shown = spell(copy, profile_sample(copy, i)->stack);
            g_autofree char *expected =
                g_strconcat("wait;", cases[profile_sample(copy, i)->time_ns - 1].shown, NULL);
            cr_assert_str_eq(shown, expected);
        }
    }
}
