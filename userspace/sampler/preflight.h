/*
 * What sampling needs from the kernel and from our privileges, and how to get what is missing.
 *
 * These checks come before the sampler is loaded, so that the user reads a cause and a remedy
 * and not a verifier log. They are pure functions of the facts, which are read in one place.
 */
#pragma once

#include "base/error.h"
#include "sampler/kernel_features.h"
#include "sampler/user_copy.h"

#include <stdint.h>

struct machine_facts {
    struct kernel_release kernel;
    /* These three are found only where the kernel's version leaves doubt. */
    char missing_features[160];
    enum user_copy user_copy;
    int user_copy_errno;
    char lockdown[128]; /* as securityfs shows it; empty if it does not */
    bool has_btf;
    bool in_user_namespace;
    uint64_t capabilities; /* effective: 1 << CAP_* */
    int perf_event_paranoid;
    bool has_perf_events;
};

struct machine_facts preflight_facts(void);

enum verdict {
    VERDICT_OK,
    VERDICT_LIMITED, /* sampling works, with less in the profile */
    VERDICT_FAILED,
};

struct finding {
    const char *subject;
    enum verdict verdict;
    char text[320]; /* what was found and, unless all is well, the remedy */
};

#define PREFLIGHT_FINDINGS 5
void preflight_judge(const struct machine_facts *facts,
                     struct finding findings[PREFLIGHT_FINDINGS]);

/* Fails with the first finding that rules sampling out on this machine. */
bool preflight_check(GError **error);
