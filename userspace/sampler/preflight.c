#include "sampler/preflight.h"

#include "base/scope.h"

#include <stdlib.h>
#include <string.h>
#include <sys/capability.h>
#include <sys/stat.h>

/* The inode of the first user namespace is fixed: PROC_USER_INIT_INO. */
#define INITIAL_USER_NAMESPACE 0xeffffffdU

#define DEADLOCK "deadlock when BPF reads a stack from an interrupt"
#define BOOT_ANOTHER "boot a 6.1 kernel from 6.1.36 on, or 6.3.10 or later"

static bool read_line(const char *path, char *line, size_t size)
{
    g_autoptr(FILE) file = fopen(path, "re");
    return file && fgets(line, (int)size, file);
}

/* From these releases on, every kernel has all the features, and the fix for the deadlock. */
static bool is_known_good(const struct kernel_release *kernel)
{
    unsigned version = kernel_version(kernel);
    return version >= LINUX(6, 3, 10) || (version >= LINUX(6, 1, 36) && version < LINUX(6, 2, 0));
}

static void read_kernel(struct machine_facts *facts)
{
    facts->kernel = kernel_release_read();
    if (is_known_good(&facts->kernel))
        return;
    kernel_missing_features(facts->missing_features, sizeof(facts->missing_features));
    errno = ENOENT;
    if (facts->has_btf && !*facts->missing_features)
        facts->user_copy = user_copy_try();
    facts->user_copy_errno = errno;
}

struct machine_facts preflight_facts(void)
{
    struct machine_facts facts = {.has_btf = access("/sys/kernel/btf/vmlinux", F_OK) == 0};
    read_kernel(&facts);
    read_line("/sys/kernel/security/lockdown", facts.lockdown, sizeof(facts.lockdown));

    char paranoid[16] = "";
    facts.has_perf_events =
        read_line("/proc/sys/kernel/perf_event_paranoid", paranoid, sizeof(paranoid));
    facts.perf_event_paranoid = (int)strtol(paranoid, NULL, 10);

    struct stat namespace;
    facts.in_user_namespace =
        stat("/proc/self/ns/user", &namespace) == 0 && namespace.st_ino != INITIAL_USER_NAMESPACE;

    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = {0};
    capget(&header, sets);
    facts.capabilities = (uint64_t)sets[1].effective << 32 | sets[0].effective;
    return facts;
}

G_GNUC_PRINTF(2, 3) static struct finding finding(enum verdict verdict, const char *format, ...)
{
    struct finding result = {.verdict = verdict};
    va_list arguments;
    va_start(arguments, format);
    g_vsnprintf(result.text, sizeof(result.text), format, arguments);
    va_end(arguments);
    return result;
}

static struct finding judge_kernel(const struct machine_facts *facts)
{
    unsigned version = kernel_version(&facts->kernel);
    g_autofree char *name =
        g_strdup_printf("%u.%u.%u", version / 1000000, version / 1000 % 1000, version % 1000);
    if (is_known_good(&facts->kernel))
        return finding(VERDICT_OK, "Linux %s", name);
    if (*facts->missing_features)
        return finding(VERDICT_FAILED, "Linux %s is too old: it lacks %s; " BOOT_ANOTHER, name,
                       facts->missing_features);
    if (facts->user_copy == USER_COPY_LOCKS)
        return finding(VERDICT_FAILED, "Linux %s can " DEADLOCK "; " BOOT_ANOTHER, name);
    if (facts->user_copy == USER_COPY_UNKNOWN)
        return finding(VERDICT_FAILED,
                       "Linux %s might " DEADLOCK
                       ", and the test for that, which needs root, BTF and "
                       "kprobes, could not run (%s); " BOOT_ANOTHER,
                       name, g_strerror(facts->user_copy_errno));
    return finding(VERDICT_OK, "Linux %s, which has the features and the fix that sampling needs",
                   name);
}

static struct finding judge_btf(const struct machine_facts *facts)
{
    if (facts->has_btf)
        return finding(VERDICT_OK, "/sys/kernel/btf/vmlinux");
    return finding(VERDICT_FAILED, "/sys/kernel/btf/vmlinux is missing; mount /sys, or boot a "
                                   "kernel built with CONFIG_DEBUG_INFO_BTF=y");
}

static bool has(const struct machine_facts *facts, int capability)
{
    return facts->capabilities >> capability & 1;
}

static struct finding judge_privileges(const struct machine_facts *facts)
{
    if (facts->in_user_namespace)
        return finding(VERDICT_FAILED, "BPF cannot be loaded from inside a user namespace; run as "
                                       "the host's root, or in a privileged container");
    bool admin = has(facts, CAP_SYS_ADMIN);
    if (!admin && !(has(facts, CAP_BPF) && has(facts, CAP_PERFMON)))
        return finding(VERDICT_FAILED, "sampling needs CAP_BPF and CAP_PERFMON; run with sudo, or "
                                       "in a privileged container");

    g_autoptr(GString) missing = g_string_new(NULL);
    if (!has(facts, CAP_SYS_PTRACE))
        g_string_append(missing, " CAP_SYS_PTRACE");
    if (!has(facts, CAP_DAC_READ_SEARCH) && !has(facts, CAP_DAC_OVERRIDE))
        g_string_append(missing, " CAP_DAC_READ_SEARCH");
    if (!has(facts, CAP_CHECKPOINT_RESTORE) && !admin)
        g_string_append(missing, " CAP_CHECKPOINT_RESTORE");
    if (missing->len)
        return finding(VERDICT_LIMITED, "some processes' binaries cannot be read; grant%s",
                       missing->str);
    return finding(VERDICT_OK, "may load BPF and read every process's binaries");
}

static struct finding judge_perf_events(const struct machine_facts *facts)
{
    if (!facts->has_perf_events)
        return finding(VERDICT_FAILED, "/proc/sys/kernel/perf_event_paranoid is missing; mount "
                                       "/proc, or boot a kernel built with CONFIG_PERF_EVENTS=y");
    /* Debian's and Ubuntu's kernels give levels above 2 this meaning. */
    if (facts->perf_event_paranoid > 2 && !has(facts, CAP_SYS_ADMIN))
        return finding(VERDICT_FAILED,
                       "kernel.perf_event_paranoid is %d, which needs CAP_SYS_ADMIN; run with "
                       "sudo, or `sysctl kernel.perf_event_paranoid=2`",
                       facts->perf_event_paranoid);
    return finding(VERDICT_OK, "kernel.perf_event_paranoid is %d", facts->perf_event_paranoid);
}

static struct finding judge_lockdown(const struct machine_facts *facts)
{
    if (strstr(facts->lockdown, "[confidentiality]"))
        return finding(VERDICT_FAILED, "kernel lockdown (confidentiality) forbids BPF to read "
                                       "kernel memory; boot with lockdown=integrity");
    return finding(VERDICT_OK, "%s",
                   strstr(facts->lockdown, "[integrity]") ? "integrity, which allows sampling"
                                                          : "none found");
}

void preflight_judge(const struct machine_facts *facts, struct finding findings[PREFLIGHT_FINDINGS])
{
    static const struct {
        const char *subject;
        struct finding (*judge)(const struct machine_facts *facts);
    } checks[PREFLIGHT_FINDINGS] = {
        {"kernel", judge_kernel},         {"BTF", judge_btf},
        {"privileges", judge_privileges}, {"perf events", judge_perf_events},
        {"lockdown", judge_lockdown},
    };
    for (size_t i = 0; i < PREFLIGHT_FINDINGS; i++) {
        findings[i] = checks[i].judge(facts);
        findings[i].subject = checks[i].subject;
    }
}

bool preflight_check(GError **error)
{
    struct machine_facts facts = preflight_facts();
    struct finding findings[PREFLIGHT_FINDINGS];
    preflight_judge(&facts, findings);
    for (size_t i = 0; i < PREFLIGHT_FINDINGS; i++)
        if (findings[i].verdict == VERDICT_FAILED)
            return fail(error, "%s", findings[i].text);
    return true;
}
