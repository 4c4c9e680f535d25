#include "sampler/preflight.h"

#include <criterion/criterion.h>
#include <linux/capability.h>

static const struct machine_facts healthy = {
    .kernel.release = "6.12.9",
    .has_btf = true,
    .has_perf_events = true,
    .capabilities = ~0ULL,
    .perf_event_paranoid = 3,
    .lockdown = "none [integrity] confidentiality\n",
};

static struct finding worst(const struct machine_facts *facts)
{
    struct finding findings[PREFLIGHT_FINDINGS];
    preflight_judge(facts, findings);
    size_t at = 0;
    for (size_t i = 0; i < PREFLIGHT_FINDINGS; i++)
        at = findings[i].verdict > findings[at].verdict ? i : at;
    return findings[at];
}

static void expect_finding(const struct machine_facts *facts, enum verdict verdict,
                           const char *text)
{
    struct finding finding = worst(facts);
    cr_expect(finding.verdict == verdict && strstr(finding.text, text), "wanted '%s': %s", text,
              finding.text);
}

Test(preflight, only_a_release_with_the_fix_for_the_deadlock_needs_no_trial)
{
    static const struct {
        const char *release, *version, *signature;
        enum verdict verdict;
        const char *text;
    } cases[] = {
        {"5.14.0-503.el9.x86_64", "#1 SMP", "", VERDICT_FAILED, "deadlock"},
        {"6.1.35", "#1 SMP", "", VERDICT_FAILED, "deadlock"},
        {"6.1.36", "#1 SMP", "", VERDICT_OK, "6.1.36"},
        {"6.1.300", "#1 SMP", "", VERDICT_OK, "6.1.300"},
        {"6.2.0", "#1 SMP", "", VERDICT_FAILED, "deadlock"},
        {"6.3.9-arch1-1", "#1 SMP", "", VERDICT_FAILED, "deadlock"},
        {"6.3.10", "#1 SMP", "", VERDICT_OK, "6.3.10"},
        {"7.0-rc1", "#1 SMP", "", VERDICT_OK, "7.0.0"},
        {"6.1.0-9-amd64", "#1 SMP PREEMPT_DYNAMIC Debian 6.1.27-1 (2023-05-08)", "", VERDICT_FAILED,
         "6.1.27"},
        {"6.1.0-37-arm64", "#1 SMP Debian 6.1.140-1 (2025-05-22)", "", VERDICT_OK, "6.1.140"},
        {"6.12.47+rpt", "#1 SMP Debian 1:6.12.47-1 (2025-09-16)", "", VERDICT_OK, "6.12.47"},
        {"6.1.0-1036-oem", "#36-Ubuntu SMP", "Ubuntu 6.1.0-1036.36-oem 6.1.73\n", VERDICT_OK,
         "6.1.73"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        struct machine_facts facts = healthy;
        g_strlcpy(facts.kernel.release, cases[i].release, sizeof(facts.kernel.release));
        g_strlcpy(facts.kernel.version, cases[i].version, sizeof(facts.kernel.version));
        g_strlcpy(facts.kernel.version_signature, cases[i].signature,
                  sizeof(facts.kernel.version_signature));
        expect_finding(&facts, cases[i].verdict, cases[i].text);
    }
}

Test(preflight, a_vendors_kernel_is_judged_by_its_features_and_the_trial)
{
    struct machine_facts facts = healthy;
    g_strlcpy(facts.kernel.release, "5.14.0-503.el9.x86_64", sizeof(facts.kernel.release));
    facts.user_copy_errno = EACCES;
    expect_finding(&facts, VERDICT_FAILED, "could not run (Permission denied)");
    facts.user_copy = USER_COPY_LOCKS;
    expect_finding(&facts, VERDICT_FAILED, "Linux 5.14.0 can deadlock");
    facts.user_copy = USER_COPY_SAFE;
    expect_finding(&facts, VERDICT_OK, "Linux 5.14.0");
    g_strlcpy(facts.missing_features, "the maple tree", sizeof(facts.missing_features));
    expect_finding(&facts, VERDICT_FAILED, "it lacks the maple tree");
}

Test(preflight, each_missing_privilege_has_its_remedy)
{
    struct machine_facts facts = healthy;
    facts.capabilities = 0;
    expect_finding(&facts, VERDICT_FAILED, "sudo");
    facts.capabilities = 1ULL << CAP_BPF | 1ULL << CAP_PERFMON;
    expect_finding(&facts, VERDICT_FAILED, "perf_event_paranoid=2");
    facts.perf_event_paranoid = 2;
    expect_finding(&facts, VERDICT_LIMITED, "CAP_SYS_PTRACE");
    facts = healthy;
    facts.in_user_namespace = true;
    expect_finding(&facts, VERDICT_FAILED, "user namespace");
}

Test(preflight, missing_btf_and_lockdown_are_named)
{
    struct machine_facts facts = healthy;
    facts.has_btf = false;
    expect_finding(&facts, VERDICT_FAILED, "CONFIG_DEBUG_INFO_BTF");
    facts = healthy;
    g_strlcpy(facts.lockdown, "none integrity [confidentiality]\n", sizeof(facts.lockdown));
    expect_finding(&facts, VERDICT_FAILED, "lockdown=integrity");
}
