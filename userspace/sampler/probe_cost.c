#include "sampler/probe_cost.h"

#include "bpf/probe_records.h"
#include "sampler/probed_files.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sampler.skel.h>

#define BATCHES 5
#define CALLS_IN_BATCH 64

/* A function for each kind of trap, with such an instruction first. */
#ifdef UNSPOOL_ARCH_x86_64
#define EMULATED "jmp 1f\n1:"
#define STEPPED "test %edi, %edi"
#else
#define EMULATED "b 1f\n1:"
#define STEPPED "cmp x0, x0"
#endif
#define DECOY(name, first)                                                                    \
    __attribute__((visibility("hidden"))) void name(void);                                    \
    __asm__(".pushsection .text\n.balign 16\n.globl " #name "\n.hidden " #name "\n" #name ":" \
            "\n.cfi_startproc\n" first "\nret\n.cfi_endproc\n.popsection")
DECOY(decoy_emulated, EMULATED);
DECOY(decoy_stepped, STEPPED);
DECOY(decoy_returning, EMULATED);

uint64_t cpu_clock_ns(clockid_t clock)
{
    struct timespec time;
    return clock_gettime(clock, &time)
               ? 0
               : (uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_nsec;
}

/* Direct calls, since a decoy has no landing pad for an indirect one. */
static double time_decoy(enum trap_kind trap)
{
    uint64_t least_ns = UINT64_MAX;
    for (int batch = 0; batch < BATCHES; batch++) {
        uint64_t start_ns = cpu_clock_ns(CLOCK_THREAD_CPUTIME_ID);
        for (int i = 0; i < CALLS_IN_BATCH; i++) {
            if (trap == TRAP_EMULATED)
                decoy_emulated();
            else if (trap == TRAP_STEPPED)
                decoy_stepped();
            else
                decoy_returning();
        }
        least_ns = MIN(least_ns, cpu_clock_ns(CLOCK_THREAD_CPUTIME_ID) - start_ns);
    }
    return (double)least_ns / CALLS_IN_BATCH;
}

struct trap_prices trap_prices_measure(struct program *program, bool with_returns, GArray *fds)
{
    const uintptr_t decoys[] = {(uintptr_t)decoy_emulated, (uintptr_t)decoy_stepped,
                                (uintptr_t)decoy_returning};
    struct trap_prices prices = {0};
    g_autoptr(GArray) mappings = code_mappings_of(getpid());
    for (guint i = 0; i < mappings->len; i++) {
        const struct code_mapping *own = &g_array_index(mappings, struct code_mapping, i);
        if (decoys[0] < own->runtime_start || decoys[0] >= own->runtime_end)
            continue;
        struct probe_site sites[TRAP_KIND_COUNT];
        for (unsigned trap = 0; trap < TRAP_KIND_COUNT; trap++)
            sites[trap] = (struct probe_site){
                (uint32_t)(decoys[trap] - own->runtime_start + own->file_offset), 0,
                .cookie.trap = trap & 3};
        autofd int fd = open(own->link, O_RDONLY | O_CLOEXEC);
        struct uprobe_request request = {
            uprobe_program_of(program->trigger), fd,       sites,
            TRAP_RETURN + with_returns,          getpid(), PHASE_ALWAYS};
        if (uprobes_attach(&request, fds, NULL))
            for (unsigned trap = 0; trap < TRAP_KIND_COUNT; trap++)
                prices.ns[trap] = time_decoy(trap);
    }
    /* A return probe begins with the trap at the entry, which is counted by itself. */
    prices.ns[TRAP_RETURN] = MAX(prices.ns[TRAP_RETURN] - prices.ns[TRAP_EMULATED], 0);
    return prices;
}

void probe_cost_read(struct program *program, const struct trap_prices *prices,
                     struct probe_cost *cost)
{
    size_t cpus = (size_t)MAX(libbpf_num_possible_cpus(), 1);
    g_autofree struct probe_tally *tallies = g_new0(struct probe_tally, cpus);
    bpf_map__lookup_elem(program->skeleton->maps.probe_tallies, &(uint32_t){0}, sizeof(uint32_t),
                         tallies, cpus * sizeof(*tallies), 0);
    cost->hits = 0;
    cost->cost_ns = 0;
    for (size_t cpu = 0; cpu < cpus; cpu++) {
        cost->cost_ns += (double)tallies[cpu].walks_ns;
        for (unsigned trap = 0; trap < TRAP_KIND_COUNT; trap++) {
            cost->hits += tallies[cpu].hits[trap];
            cost->cost_ns += (double)tallies[cpu].hits[trap] * prices->ns[trap];
        }
    }
}

char *probe_cost_describe(const struct probe_cost *cost)
{
    GString *text = g_string_new(NULL);
    if (cost->hits) {
        g_string_append_printf(text, "Probes cost the target about %.1f ms (%" PRIu64 " hit%s)",
                               cost->cost_ns / 1e6, cost->hits, cost->hits == 1 ? "" : "s");
        if (cost->target_cpu_ns)
            g_string_append_printf(text, ", %.1f%% of its CPU time", 100 * probe_cost_share(cost));
        g_string_append(text, ".\n");
    }
    if (cost->late_processes)
        g_string_append_printf(text,
                               "%" PRIu64 " new process%s ran for %.1f ms of CPU time before being "
                               "probed; calls in that time are missing.\n",
                               cost->late_processes, cost->late_processes == 1 ? "" : "es",
                               (double)cost->late_cpu_ns / 1e6);
    if (cost->early_forks)
        g_string_append_printf(text,
                               "%" PRIu64 " fork%s came too soon after the parent's own for this "
                               "kernel; some allocations and frees may be missing.\n",
                               cost->early_forks, cost->early_forks == 1 ? "" : "s");
    if (cost->left_processes)
        g_string_append_printf(text,
                               "%" PRIu64
                               " process%s left the cgroup; what %s had allocated is not "
                               "counted as live.\n",
                               cost->left_processes, cost->left_processes == 1 ? "" : "es",
                               cost->left_processes == 1 ? "it" : "they");
    return g_string_free(text, false);
}
