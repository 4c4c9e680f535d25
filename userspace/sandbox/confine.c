#include "sandbox/confine.h"

#include "base/self.h"
#include "sandbox/syscall_filter.h"

#include <fcntl.h>
#include <grp.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/capability.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#define NOBODY WORKER_NOBODY
#define MAX_OPEN_FILES 1024
/* Memory in a memfd is not private, so only this bounds it. */
#define MAX_FILE_BYTES (32ULL << 30)

static const char *const network_variables[] = {
    "http_proxy", "https_proxy", "HTTPS_PROXY",   "all_proxy",    "ALL_PROXY",
    "no_proxy",   "NO_PROXY",    "SSL_CERT_FILE", "SSL_CERT_DIR", "CURL_CA_BUNDLE",
};
static char *network_values[G_N_ELEMENTS(network_variables)];

static void wipe_arguments_and_environment(void)
{
    for (size_t i = 0; i < G_N_ELEMENTS(network_variables); i++)
        network_values[i] = g_strdup(getenv(network_variables[i]));
    clearenv();

    /* The kernel lays out the arguments, then the environment. */
    uintptr_t end = (uintptr_t)self_facts()->environment_end;
    uintptr_t start = (uintptr_t)program_invocation_name;
    if (start < end) {
        explicit_bzero(program_invocation_name, end - start);
        g_strlcpy(program_invocation_name, "unspool-worker", end - start);
    }
}

/* Ctrl-C and a service manager's SIGTERM ask the parent to save, for which it needs workers. */
static void ignore_signals(void)
{
    static const int ignored[] = {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGPIPE, SIGXFSZ};
    for (int number = 1; number < SIGRTMIN; number++)
        signal(number, SIG_DFL);
    for (size_t i = 0; i < G_N_ELEMENTS(ignored); i++)
        signal(ignored[i], SIG_IGN);
}

/* setsid() would also leave the parent's scheduling group, and with it any nice value. */
static void leave_terminal(void)
{
    setpgid(0, 0);
    autofd int terminal = open("/dev/tty", O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (terminal >= 0)
        ioctl(terminal, TIOCNOTTY);
}

static bool drop_privileges(GError **error)
{
    /* Root without CAP_SETUID stays root; confine_worker() then lets no worker open a file. */
    if (geteuid() == 0 && setgroups(0, NULL) == 0 && setresgid(NOBODY, NOBODY, NOBODY) == 0 &&
        setresuid(NOBODY, NOBODY, NOBODY) != 0 && errno != EPERM && errno != EINVAL)
        return fail_errno(error, "cannot change the workers' user");

    cap_t none = cap_init();
    bool dropped = cap_set_proc(none) == 0;
    cap_free(none);
    if (!dropped || prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0 ||
        prctl(PR_SET_DUMPABLE, 0, 0, 0, 0) != 0)
        return fail_errno(error, "cannot drop the workers' privileges");
    return true;
}

bool confine_template(GError **error)
{
    ignore_signals();
    leave_terminal();
    wipe_arguments_and_environment();
    if (chdir("/") != 0)
        return fail_errno(error, "cannot change to the root folder");
    return drop_privileges(error) && syscall_filter_prepare(error);
}

static bool lower_limit(int resource, rlim_t most)
{
    struct rlimit limit;
    if (getrlimit(resource, &limit) != 0)
        return false;
    limit.rlim_cur = limit.rlim_max = MIN(most, limit.rlim_max);
    return setrlimit(resource, &limit) == 0;
}

/* Proxy variables can hold passwords. */
static void settle_network_variables(bool wanted)
{
    for (size_t i = 0; i < G_N_ELEMENTS(network_variables); i++) {
        if (network_values[i] && wanted)
            setenv(network_variables[i], network_values[i], 1);
        else if (network_values[i])
            explicit_bzero(network_values[i], strlen(network_values[i]));
    }
}

bool confine_worker(const struct worker_limits *limits, GError **error)
{
    if (limits->network && geteuid() == 0)
        return fail(error, "network code does not run as root: grant CAP_SETUID and CAP_SETGID");
    settle_network_variables(limits->network);
    if (!lower_limit(RLIMIT_DATA, limits->memory_bytes ?: RLIM_INFINITY) ||
        !lower_limit(RLIMIT_NOFILE, MAX_OPEN_FILES) || !lower_limit(RLIMIT_FSIZE, MAX_FILE_BYTES) ||
        !lower_limit(RLIMIT_CORE, 0))
        return fail_errno(error, "cannot set the worker's limits");
    return syscall_filter_install(limits, error);
}
