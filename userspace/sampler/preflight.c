#include "sampler/preflight.h"

#include "base/scope.h"

#include <linux/version.h>
#include <stdlib.h>
#include <string.h>
#include <sys/capability.h>
#include <sys/stat.h>
#include <sys/utsname.h>

/* The inode of the first user namespace is fixed: PROC_USER_INIT_INO. */
#define INITIAL_USER_NAMESPACE 0xeffffffdU

static bool read_line(const char *path, char *line, size_t size)
{
    g_autoptr(FILE) file = fopen(path, "re");
    return file && fgets(line, (int)size, file);
}

struct machine_facts preflight_facts(void)
{
    struct machine_facts facts = {.has_btf = access("/sys/kernel/btf/vmlinux", F_OK) == 0};
    struct utsname names;
    uname(&names);
    g_strlcpy(facts.release, names.release, sizeof(facts.release));
    g_strlcpy(facts.version, names.version, sizeof(facts.version));
    read_line("/proc/version_signature", facts.version_signature, sizeof(facts.version_signature));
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

/* Debian and Ubuntu hold `uname -r` at X.Y.0, and give the real patch level elsewhere. */
static const char *upstream_version(const struct machine_facts *facts)
{
    const char *debian = strstr(facts->version, " Debian ");
    const char *ubuntu = strrchr(facts->version_signature, ' ');
    const char *package = debian ? debian + strlen(" Debian ") : "";
    size_t digits = strspn(package, "0123456789");
    /* A package's version may start with an epoch: 1:6.12.47. */
    if (digits)
        return package[digits] == ':' ? package + digits + 1 : package;
    return ubuntu ? ubuntu + 1 : facts->release;
}

static struct finding judge_kernel(const struct machine_facts *facts)
{
    g_auto(GStrv) parts = g_strsplit(upstream_version(facts), ".", 3);
    unsigned long numbers[3] = {0};
    for (size_t i = 0; parts[i]; i++)
        numbers[i] = strtoul(parts[i], NULL, 10);
    unsigned long version = KERNEL_VERSION(numbers[0], numbers[1], numbers[2]);
    g_autofree char *name =
        g_strdup_printf("Linux %lu.%lu.%lu", numbers[0], numbers[1], numbers[2]);

    if (version < KERNEL_VERSION(6, 1, 0))
        return finding(VERDICT_FAILED, "%s is too old; boot 6.1.36 or later", name);
    /* The one check by version: probing for this bug would hang the machine. */
    if (version < KERNEL_VERSION(6, 1, 36) ||
        (version >= KERNEL_VERSION(6, 2, 0) && version < KERNEL_VERSION(6, 3, 10)))
        return finding(VERDICT_FAILED,
                       "%s can deadlock when BPF reads a stack from an interrupt; boot a 6.1 "
                       "kernel from 6.1.36 on, or 6.3.10 or later",
                       name);
    return finding(VERDICT_OK, "%s", name);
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
