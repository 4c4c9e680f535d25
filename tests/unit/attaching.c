#include "sampler/attach_budget.h"
#include "sampler/targets.h"

#include <criterion/criterion.h>
#include <criterion/redirect.h>

Test(attaching, demand_without_end_gets_the_burst_and_then_its_share)
{
    const int64_t start_us = 1000 * G_TIME_SPAN_SECOND, length_us = 20 * G_TIME_SPAN_SECOND;
    const int longest_us = 5000;
    for (guint32 seed = 0; seed < 20; seed++) {
        g_autoptr(GRand) random = g_rand_new_with_seed(seed);
        struct attach_budget budget = {0};
        uint64_t spent_us = 0;
        for (int64_t now_us = start_us; now_us < start_us + length_us;) {
            int step_us = g_rand_int_range(random, 1, longest_us);
            if (attach_budget_allows(&budget, now_us, spent_us * 1000, 0))
                spent_us += (uint64_t)step_us;
            now_us += step_us;
        }
        cr_assert_float_eq((double)spent_us, 200000 + (double)length_us / 10, 2 * longest_us);
    }
}

Test(attaching, waits_while_many_descriptors_are_yet_to_be_closed)
{
    struct attach_budget budget = {0};
    cr_assert(attach_budget_allows(&budget, G_TIME_SPAN_HOUR, 0, ATTACHING_MAX_BACKLOG - 1));
    cr_assert_not(attach_budget_allows(&budget, G_TIME_SPAN_HOUR, 0, ATTACHING_MAX_BACKLOG));
}

/* Whether a process that needs probes is left for later. There is no program, so attaching fails.
 */
static bool is_put_off(bool by_narrowing)
{
    g_autoptr(GPtrArray) files = g_ptr_array_new();
    g_autoptr(GBytes) sites = g_bytes_new(&(struct probe_site){0}, sizeof(struct probe_site));
    struct probed_file file = {.fd = -1, .sites = sites, .is_wide = by_narrowing};
    g_ptr_array_add(files, &file);
    struct attacher attacher = {{-1, false}, uprobe_closer_new(NULL), NULL};
    struct targets *targets = targets_new(files, attacher);
    cr_assert(targets_start(targets, NULL));
    targets_notice(targets, &(struct target_notice){TARGET_FOUND, .pid = (uint32_t)getpid()}, 0);
    if (by_narrowing)
        targets_narrow(targets);
    bool has_work = targets_work(targets) != INT64_MAX;
    targets_free(targets);
    uprobe_closer_free(attacher.closer);
    return has_work;
}

Test(attaching, keeps_to_the_budget_for_a_process_that_is_found_and_when_probes_are_narrowed,
     .init = cr_redirect_stderr)
{
    cr_assert_not(is_put_off(false));
    cr_assert_not(is_put_off(true));
    /* A new budget charges this thread for all its time so far. */
    while (cpu_clock_ns(CLOCK_THREAD_CPUTIME_ID) <= ATTACHING_BURST_US * 1000ULL)
        ;
    cr_assert(is_put_off(false));
    cr_assert(is_put_off(true));
}

Test(attaching, return_probes_are_unsafe_only_on_the_kernels_where_seccomp_sees_them)
{
    const char *unsafe[] = {"6.11.0-9-generic", "6.11.11", "6.12.0",        "6.12.9-amd64",
                            "6.12.13",          "6.13.0",  "6.13.2-arch1-1"};
    const char *safe[] = {"6.1.0-28-amd64", "6.2.0",   "6.10.14", "6.12.14", "6.12.101+deb12",
                          "6.13.3",         "6.13.12", "6.14.0",  "7.0.0"};
    for (size_t i = 0; i < G_N_ELEMENTS(unsafe); i++) {
        cr_expect(uprobe_returns_could_kill("x86_64", unsafe[i]), "%s", unsafe[i]);
        cr_expect_not(uprobe_returns_could_kill("aarch64", unsafe[i]), "%s", unsafe[i]);
    }
    for (size_t i = 0; i < G_N_ELEMENTS(safe); i++)
        cr_expect_not(uprobe_returns_could_kill("x86_64", safe[i]), "%s", safe[i]);
}
