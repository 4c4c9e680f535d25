#include "sampler/event_names.h"

#include "base/scope.h"
#include "sampler/tracefs.h"

#include <stdint.h>

static const struct {
    const char *name;
    uint32_t type;
    uint64_t config;
} generic_events[] = {
    {"page-faults", PERF_TYPE_SOFTWARE, PERF_COUNT_SW_PAGE_FAULTS},
    {"minor-faults", PERF_TYPE_SOFTWARE, PERF_COUNT_SW_PAGE_FAULTS_MIN},
    {"major-faults", PERF_TYPE_SOFTWARE, PERF_COUNT_SW_PAGE_FAULTS_MAJ},
    {"cycles", PERF_TYPE_HARDWARE, PERF_COUNT_HW_CPU_CYCLES},
    {"instructions", PERF_TYPE_HARDWARE, PERF_COUNT_HW_INSTRUCTIONS},
    {"cache-references", PERF_TYPE_HARDWARE, PERF_COUNT_HW_CACHE_REFERENCES},
    {"cache-misses", PERF_TYPE_HARDWARE, PERF_COUNT_HW_CACHE_MISSES},
    {"branches", PERF_TYPE_HARDWARE, PERF_COUNT_HW_BRANCH_INSTRUCTIONS},
    {"branch-misses", PERF_TYPE_HARDWARE, PERF_COUNT_HW_BRANCH_MISSES},
};

static bool find_tracepoint(const char *name, struct perf_event_attr *attr, GError **error)
{
    autofd int tracefs = tracefs_open(false);
    if (tracefs < 0)
        return fail_errno(error, "cannot read the kernel's list of tracepoints");
    g_autofree char *path = g_strdelimit(g_strdup(name), ":", '/');
    int id = tracefs_event_id(tracefs, path);
    if (id < 0)
        return fail_usage(error, "this kernel has no tracepoint '%s'", name);
    attr->type = PERF_TYPE_TRACEPOINT;
    attr->config = (uint64_t)id;
    return true;
}

bool event_from_name(const char *name, struct perf_event_attr *attr, GError **error)
{
    if (g_regex_match_simple("^[\\w-]+:\\w+$", name, G_REGEX_RAW, 0))
        return find_tracepoint(name, attr, error);

    g_autoptr(GString) known = g_string_new(NULL);
    for (size_t i = 0; i < G_N_ELEMENTS(generic_events); i++) {
        if (g_ascii_strcasecmp(name, generic_events[i].name) == 0) {
            attr->type = generic_events[i].type;
            attr->config = generic_events[i].config;
            return true;
        }
        g_string_append_printf(known, "%s, ", generic_events[i].name);
    }
    return fail_usage(error, "unknown event '%s'; use %sor a tracepoint as CATEGORY:NAME", name,
                      known->str);
}
