/*
 * The keys of the labels that unspool knows. A profile may hold labels with any other key too; a
 * row here adds only what cannot be learnt from the profile itself.
 *
 * Every profile interns these names first, so each enum label_key is also its name's string_id.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum label_trait {
    /* Every recording looks for it, so where no sample has it, that is an answer and no error. */
    LABEL_ALWAYS_SOUGHT = 1,
    /* A number that means nothing in another run. It is shown after the name of its stand-in. */
    LABEL_IS_ID = 2,
    /* Left out of the page's pickers. */
    LABEL_NO_PICKER = 4,
    /* A process's context may set it. No other key here is the application's to give. */
    LABEL_OF_SERVICE = 8,
};

/*
 * X(id, name, traits, stand-in, name in Pyroscope and Parca, name in OTLP, help)
 *
 * The stand-in names the group of a sample that lacks the label. Stores index every distinct set of
 * labels, so one with no name in a store is not sent there. The keys of a trace come first.
 */
/* clang-format off */
#define LABEL_KEYS(X)                                                                              \
    X(TRACE_ID, "trace_id", LABEL_NO_PICKER, NONE, NULL, NULL, "The trace that was being served")  \
    X(SPAN_ID, "span_id", LABEL_NO_PICKER, NONE, NULL, NULL, "The span of that trace")             \
    X(PROCESS, "process", LABEL_ALWAYS_SOUGHT, NONE, "process", "process.title",                   \
      "The process's name")                                                                        \
    X(EXECUTABLE, "executable", LABEL_NO_PICKER, PROCESS, NULL, "process.executable.name",         \
      "The name of the program's file")                                                            \
    X(THREAD, "thread", LABEL_ALWAYS_SOUGHT, PROCESS, NULL, NULL, "The thread's name")             \
    X(TITLE, "title", LABEL_ALWAYS_SOUGHT, PROCESS, NULL, NULL, "The title that the process set")  \
    X(CGROUP, "cgroup", LABEL_ALWAYS_SOUGHT, NONE, NULL, NULL, "The cgroup's path")                \
    X(UNIT, "unit", LABEL_ALWAYS_SOUGHT, NONE, "unit", "systemd.unit", "The systemd unit")         \
    X(CONTAINER, "container", LABEL_ALWAYS_SOUGHT, NONE, "container", "container.id",              \
      "The container's ID")                                                                        \
    X(NAMESPACE, "namespace", LABEL_ALWAYS_SOUGHT, NONE, "namespace", "k8s.namespace.name",        \
      "The Kubernetes namespace")                                                                  \
    X(WORKLOAD, "workload", LABEL_ALWAYS_SOUGHT, NONE, "workload", "k8s.workload.name",            \
      "The pod's name without its generated ending")                                               \
    X(POD, "pod", LABEL_ALWAYS_SOUGHT, NONE, "pod", "k8s.pod.name", "The pod's name")              \
    X(CONTAINER_NAME, "container_name", LABEL_ALWAYS_SOUGHT, NONE, "container_name",               \
      "k8s.container.name", "The container's name in its pod")                                     \
    X(SERVICE, "service.name", LABEL_OF_SERVICE, NONE, NULL, "service.name",                       \
      "What the application calls itself")                                                         \
    X(SERVICE_NAMESPACE, "service.namespace", LABEL_OF_SERVICE, NONE, NULL, "service.namespace",   \
      "The group of services that it says it is in")                                               \
    X(SERVICE_VERSION, "service.version", LABEL_OF_SERVICE, NONE, NULL, "service.version",         \
      "The version that it says it has")                                                           \
    X(ENVIRONMENT, "deployment.environment.name", LABEL_OF_SERVICE, NONE, NULL,                    \
      "deployment.environment.name", "Where it says it runs, such as production")                  \
    X(STATE, "state", LABEL_ALWAYS_SOUGHT, NONE, "thread_state", "thread.state",                   \
      "running, runnable, asleep or uninterruptible")                                              \
    X(STOP, "stop", LABEL_ALWAYS_SOUGHT | LABEL_NO_PICKER, NONE, NULL, NULL,                       \
      "kernel-only, or why the stack is incomplete")                                               \
    X(INTERVAL, "interval", 0, NONE, NULL, NULL, "The part of the agent's history: START/END")     \
    X(LOCK, "lock", LABEL_ALWAYS_SOUGHT | LABEL_IS_ID, NONE, NULL, NULL,                           \
      "A number for the futex that was waited on")                                                 \
    X(WAKER, "waker", 0, NONE, NULL, NULL, "The process that ended the wait, or interrupt")        \
    X(WAKER_STOP, "waker_stop", LABEL_NO_PICKER, NONE, NULL, NULL,                                 \
      "Why the waker's stack is incomplete")                                                       \
    X(PID, "pid", LABEL_ALWAYS_SOUGHT | LABEL_IS_ID, PROCESS, NULL, NULL, "The process ID")        \
    X(TID, "tid", LABEL_ALWAYS_SOUGHT | LABEL_IS_ID, THREAD, NULL, NULL, "The thread ID")
/* clang-format on */

enum label_key {
    LABEL_NONE,
#define X(id, ...) LABEL_##id,
    LABEL_KEYS(X)
#undef X
    LABEL_KEY_COUNT,
};

struct label_info {
    const char *name;
    unsigned traits;
    enum label_key stand_in;
    const char *series_name, *otlp_name;
    const char *help;
};

/* @key is any string_id. For one that is not in the table, the names and the help are NULL. */
const struct label_info *label_info(uint32_t key);
/* LABEL_NONE if @name is not in the table. */
enum label_key label_key_named(const char *name);

/* A set of known keys. */
#define LABEL_BIT(key) (UINT64_C(1) << (key))

static inline bool label_is_of_pod(uint32_t key)
{
    return key >= LABEL_NAMESPACE && key <= LABEL_CONTAINER_NAME;
}

static inline bool label_is_of_trace(uint32_t key)
{
    return key == LABEL_TRACE_ID || key == LABEL_SPAN_ID;
}
