#include "agent/pod_needs.h"
#include "agent/settings/config.h"
#include "base/text.h"
#include "cli/symbol_options.h"
#include "cli/verb.h"
#include "profile/totals.h"
#include "sampler/preflight.h"
#include "sampler/sampler.h"
#include "sandbox/worker.h"

#include <inttypes.h>
#include <time.h>

#define TRIAL_HZ 997
#define TRIAL_CPU_MS 100

static char *container_logs;

static const GOptionEntry entries[] = {
    {"container-logs", 0, 0, G_OPTION_ARG_FILENAME, &container_logs, CONTAINER_LOGS_HELP, "DIR"},
    {0},
};

static void print_row(const char *subject, enum verdict verdict, const char *text)
{
    static const char *const words[] = {
        [VERDICT_OK] = "ok", [VERDICT_LIMITED] = "limited", [VERDICT_FAILED] = "FAILED"};
    g_autofree char *printable = text_printable(text);
    printf("%-8s %-12s %s\n", words[verdict], subject, printable);
    fflush(stdout);
}

static void print_pod_needs(void)
{
    g_autofree char *state_dir = config_default_state_dir();
    g_autoptr(GArray) findings = pod_needs_judge(container_logs, state_dir);
    for (unsigned i = 0; i < findings->len; i++) {
        const struct finding *finding = &g_array_index(findings, struct finding, i);
        print_row(finding->subject, finding->verdict, finding->text);
    }
}

static void use_cpu(void)
{
    clock_t end = clock() + TRIAL_CPU_MS * CLOCKS_PER_SEC / 1000;
    while (clock() < end)
        for (volatile int i = 0; i < 100000; i++)
            continue;
}

/* Only a real run shows that the verifier, the sandbox and any security module agree. */
static bool sample_ourselves(struct profile_totals *totals, GError **error)
{
    pid_t self = getpid();
    struct sampler_options options = {
        .frequency_hz = TRIAL_HZ,
        .scope = SCOPE_PROCESSES,
        .pids = &self,
        .pid_count = 1,
        .cache_dir = symbol_options.cache_dir,
    };
    autoptr(sampler) sampler = workers_init(error) ? sampler_open(&options, error) : NULL;
    if (!sampler || !sampler_start(sampler, error))
        return false;
    use_cpu();
    sampler_stop(sampler);

    *totals = sampler_totals(sampler);
    if (totals_samples(totals) == 0)
        return fail(error, "the BPF programs loaded, but no sample arrived");
    enum stop_reason commonest = STOP_COMPLETE;
    for (enum stop_reason reason = 0; reason < STOP_REASON_COUNT; reason++)
        if (reason != STOP_KERNEL_ONLY && totals->stops[reason] > totals->stops[commonest])
            commonest = reason;
    return commonest == STOP_COMPLETE ||
           fail(error, "most walks stopped early: %s", stop_explanation(commonest));
}

static bool run_trial(void)
{
    struct profile_totals totals;
    g_autoptr(GError) error = NULL;
    if (!sample_ourselves(&totals, &error)) {
        print_row("trial", VERDICT_FAILED, error->message);
        return false;
    }
    g_autofree char *text =
        g_strdup_printf("%" PRIu64 " samples of this process, %.0f%% complete",
                        totals_samples(&totals), 100 * totals_complete_share(&totals));
    print_row("trial", VERDICT_OK, text);
    return true;
}

static int run(char **operands, GError **error)
{
    if (operands[0]) {
        error_set(error, UNSPOOL_ERROR_USAGE, "check takes no operands");
        return VERB_FAILED;
    }
    struct machine_facts facts = preflight_facts();
    struct finding findings[PREFLIGHT_FINDINGS];
    preflight_judge(&facts, findings);

    bool can_sample = true;
    for (size_t i = 0; i < PREFLIGHT_FINDINGS; i++) {
        print_row(findings[i].subject, findings[i].verdict, findings[i].text);
        can_sample &= findings[i].verdict != VERDICT_FAILED;
    }
    print_pod_needs();
    can_sample = can_sample && run_trial();
    puts(can_sample ? "\nunspool can record here."
                    : "\nunspool cannot record until that is fixed. Reports work regardless.");
    return !can_sample;
}

const struct verb verb_check = {
    .name = "check",
    .summary = "Say whether this machine can record, and how to fix what is wrong",
    .options = VERB_OPTIONS(entries, cache_option_entries),
    .run = run,
};
