#include "sampler/left_out_cpus.h"

#include "sampler/cgroups.h"
#include "sampler/clock.h"

#include <fcntl.h>
#include <sampler.skel.h>
#include <sched.h>
#include <sys/mman.h>

#define CPU_FOLDER "/sys/devices/system/cpu/"

/* cpu_set_t alone holds only 1024. */
struct cpu_set {
    cpu_set_t parts[MOST_CPUS / CPU_SETSIZE];
};
#define SET_BYTES sizeof(struct cpu_set)

struct left_out_cpus {
    struct cpu_set clocked; /* at the start */
    int count;
    struct program *program;
    struct cpu_watch *watches;
    uint64_t unsampled_ns; /* not yet a whole sample */
};

static char *read_list(const char *path)
{
    char *list = NULL;
    /* An empty nohz_full reads as "(null)". */
    if (g_file_get_contents(path, &list, NULL, NULL) && g_ascii_isdigit(*g_strstrip(list)))
        return list;
    g_free(list);
    return NULL;
}

/* Empty if there is no such file. */
static struct cpu_set read_set(const char *path)
{
    struct cpu_set set = {0};
    g_autofree char *list = read_list(path);
    for (char *next = list; next && g_ascii_isdigit(*next); next += *next == ',') {
        unsigned long first = strtoul(next, &next, 10);
        unsigned long last = *next == '-' ? strtoul(next + 1, &next, 10) : first;
        for (unsigned long cpu = first; cpu <= last && cpu < MOST_CPUS; cpu++)
            CPU_SET_S(cpu, SET_BYTES, set.parts);
    }
    return set;
}

static bool is_empty(struct cpu_set set)
{
    return CPU_COUNT_S(SET_BYTES, set.parts) == 0;
}

static struct cpu_set without(struct cpu_set set, struct cpu_set others)
{
    CPU_AND_S(SET_BYTES, others.parts, others.parts, set.parts);
    CPU_XOR_S(SET_BYTES, set.parts, set.parts, others.parts);
    return set;
}

/* A cgroup without the controller has the CPUs of the nearest one above that has it. */
static struct cpu_set cgroup_cpus(const char *cgroup_path)
{
    struct cgroups *cgroups = cgroups_new();
    autofd int folder = cgroups_open(cgroups, cgroup_path, NULL);
    cgroups_free(cgroups);
    struct cpu_set set = {0};
    while (is_empty(set) && faccessat(folder, "cgroup.procs", F_OK, 0) == 0) {
        g_autofree char *path = g_strdup_printf("/proc/self/fd/%d/cpuset.cpus.effective", folder);
        set = read_set(path);
        autofd int below = folder;
        folder = openat(below, "..", O_PATH | O_DIRECTORY | O_CLOEXEC);
    }
    if (is_empty(set))
        set = read_set(CPU_FOLDER "online");
    /* A thread comes to an isolated CPU only if it is put there. */
    struct cpu_set usual = without(set, read_set(CPU_FOLDER "isolated"));
    return is_empty(usual) ? set : usual;
}

/* Only a guess, to start with: other threads and descendants have affinities of their own. */
static struct cpu_set process_cpus(const pid_t *pids, size_t count)
{
    struct cpu_set set = {0};
    for (size_t i = 0; i < count; i++) {
        struct cpu_set allowed = {0};
        sched_getaffinity(pids[i], SET_BYTES, allowed.parts);
        CPU_OR_S(SET_BYTES, set.parts, set.parts, allowed.parts);
    }
    return set;
}

static struct cpu_set cpus_to_clock(const struct sampler_options *options)
{
    if (options->continuous && !options->samples_nohz_full)
        return without(read_set(CPU_FOLDER "possible"), read_set(CPU_FOLDER "nohz_full"));
    if (options->continuous || options->scope == SCOPE_MACHINE)
        return read_set(CPU_FOLDER "possible");
    return options->scope == SCOPE_CGROUP ? cgroup_cpus(options->cgroup_path)
                                          : process_cpus(options->pids, options->pid_count);
}

struct left_out_cpus *left_out_cpus_choose(const struct sampler_options *options)
{
    struct left_out_cpus cpus = {cpus_to_clock(options), .count = libbpf_num_possible_cpus()};
    if (is_empty(cpus.clocked) || is_empty(without(read_set(CPU_FOLDER "online"), cpus.clocked)))
        return NULL;
    return g_memdup2(&cpus, sizeof(cpus));
}

static size_t watches_bytes(const struct left_out_cpus *cpus)
{
    return (size_t)cpus->count * sizeof(*cpus->watches);
}

void left_out_cpus_free(struct left_out_cpus *cpus)
{
    if (cpus && cpus->watches)
        munmap(cpus->watches, watches_bytes(cpus));
    g_free(cpus);
}

bool left_out_cpus_start(struct left_out_cpus *cpus, struct program *program, GError **error)
{
    if (!cpus)
        return true;
    void *watches = mmap(NULL, watches_bytes(cpus), PROT_READ | PROT_WRITE, MAP_SHARED,
                         bpf_map__fd(program->skeleton->maps.cpu_watches), 0);
    if (watches == MAP_FAILED)
        return fail_errno(error, "cannot map the list of CPUs");
    cpus->program = program;
    cpus->watches = watches;
    cpus->unsampled_ns = program->shared->period_ns / 2;
    for (int cpu = 0; cpu < cpus->count; cpu++)
        cpus->watches[cpu].is_left_out = !CPU_ISSET_S(cpu, SET_BYTES, cpus->clocked.parts);
    return program_follow_cpus(program, error);
}

bool left_out_cpus_has(const struct left_out_cpus *cpus, int cpu)
{
    return cpus && cpus->watches[cpu].is_left_out && !cpus->watches[cpu].is_wanted;
}

void left_out_cpus_remove(struct left_out_cpus *cpus, int cpu)
{
    struct cpu_watch *watch = cpus && cpus->watches ? &cpus->watches[cpu] : NULL;
    if (!watch || !__atomic_exchange_n(&watch->is_left_out, false, __ATOMIC_SEQ_CST))
        return;
    uint64_t since_ns = __atomic_exchange_n(&watch->since_ns, 0, __ATOMIC_SEQ_CST);
    struct shared_state *shared = cpus->program->shared;
    if (!shared->start_ns)
        return;
    cpus->unsampled_ns += watch->unsampled_ns;
    if (since_ns)
        cpus->unsampled_ns += (uint64_t)kernel_clock_ns() - since_ns;
    __atomic_fetch_add(&shared->lost, cpus->unsampled_ns / shared->period_ns, __ATOMIC_RELAXED);
    cpus->unsampled_ns %= shared->period_ns;
}

char *nohz_full_list(void)
{
    return read_list(CPU_FOLDER "nohz_full");
}

void nohz_full_avoid(void)
{
    struct cpu_set avoided = read_set(CPU_FOLDER "nohz_full");
    struct cpu_set rest = without(process_cpus(&(pid_t){0}, 1), avoided);
    if (!is_empty(avoided) && !is_empty(rest))
        sched_setaffinity(0, SET_BYTES, rest.parts);
}
