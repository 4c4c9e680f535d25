#include "sampler/events.h"

#include "sampler/event_names.h"
#include "sampler/left_out_cpus.h"
#include "sampler/probes.h"

#include <bpf/bpf.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>

/*
 * The first clock's share of the rate. Near the golden section, both clocks spread their ticks
 * evenly over any loop that runs at the whole rate, or at a multiple or part of it.
 */
#define LEAST_CLOCK_SHARE 0.377
#define MOST_CLOCK_SHARE 0.387

/* A CPU's events: those that call the sampling program, then its doorbell (see bpf/waits.h). */
enum {
    DOORBELL = CLOCKS_PER_CPU,
    EVENTS_PER_CPU,
};

struct cpu_events {
    int fds[EVENTS_PER_CPU]; /* -1 if unused, and while the CPU is offline */
    void *doorbell_ring;
    double clock_share;
    uint64_t enabled_ns;
};

struct events {
    enum trigger trigger;
    struct perf_event_attr attr;
    char *name;
    unsigned frequency_hz;
    int sources; /* how many events on each CPU call the program */
    bool has_doorbells;
    struct probes *probes;   /* NULL unless there are uprobes */
    struct program *program; /* NULL unless started */
    struct cpu_events *cpus;
    int cpu_count;
    struct left_out_cpus *left_out;
};

static struct perf_event_attr software_event(uint64_t config)
{
    return (struct perf_event_attr){
        .size = sizeof(struct perf_event_attr),
        .type = PERF_TYPE_SOFTWARE,
        .config = config,
        .sample_period = 1,
        .read_format = PERF_FORMAT_TOTAL_TIME_ENABLED,
        .disabled = true,
    };
}

static bool choose_events(struct events *events, const struct sampler_options *options,
                          GError **error)
{
    struct perf_event_attr *attr = &events->attr;
    enum sample_source source = modes[options->mode].source;
    bool named = source == SOURCE_NAMED_EVENT;
    events->name = g_strdup(named ? options->event : "cpu-clock");
    events->has_doorbells = modes[options->mode].times_waits;
    *attr = software_event(PERF_COUNT_SW_CPU_CLOCK);
    if (source == SOURCE_NONE)
        return true;
    if (source == SOURCE_PROBES || source == SOURCE_ALLOCATORS) {
        events->trigger = source == SOURCE_PROBES ? TRIGGER_PROBE : TRIGGER_ALLOCATOR;
        events->probes = probes_new(options, error);
        return events->probes;
    }
    if (!named) {
        events->trigger = TRIGGER_PERIOD;
        events->sources = CLOCKS_PER_CPU;
        /* An idle CPU has no scheduler tick, so the kernel would throttle it until it gets one. */
        attr->exclude_idle = true;
        return true;
    }

    if (!event_from_name(options->event, attr, error))
        return false;
    events->sources = 1;
    attr->freq = attr->type == PERF_TYPE_HARDWARE;
    events->trigger = attr->freq                           ? TRIGGER_PERIOD
                      : attr->type == PERF_TYPE_TRACEPOINT ? TRIGGER_TRACEPOINT
                                                           : TRIGGER_EACH_EVENT;
    return true;
}

struct events *events_new(const struct sampler_options *options, GError **error)
{
    struct events *events = g_new0(struct events, 1);
    events->frequency_hz = options->frequency_hz;
    events->cpu_count = MAX(libbpf_num_possible_cpus(), 1);
    events->cpus = g_new0(struct cpu_events, events->cpu_count);
    for (struct cpu_events *cpu = events->cpus; cpu < events->cpus + events->cpu_count; cpu++) {
        for (int i = 0; i < EVENTS_PER_CPU; i++)
            cpu->fds[i] = -1;
        cpu->clock_share = g_random_double_range(LEAST_CLOCK_SHARE, MOST_CLOCK_SHARE);
    }
    if (!choose_events(events, options, error))
        g_clear_pointer(&events, events_free);
    else if (events->trigger == TRIGGER_PERIOD)
        events->left_out = left_out_cpus_choose(options);
    return events;
}

static size_t ring_bytes(void)
{
    return 2 * (size_t)getpagesize();
}

static void close_sources(struct cpu_events *cpu)
{
    for (int i = 0; i < DOORBELL; i++) {
        /* Closing is not enough while a child that has not called exec holds the descriptor. */
        if (cpu->fds[i] >= 0)
            ioctl(cpu->fds[i], PERF_EVENT_IOC_DISABLE, 0);
        fd_clear(&cpu->fds[i]);
    }
}

static void close_cpu(struct cpu_events *cpu)
{
    close_sources(cpu);
    if (cpu->doorbell_ring)
        munmap(g_steal_pointer(&cpu->doorbell_ring), ring_bytes());
    fd_clear(&cpu->fds[DOORBELL]);
    cpu->enabled_ns = 0;
}

void events_stop(struct events *events)
{
    for (int cpu = 0; cpu < events->cpu_count; cpu++) {
        close_sources(&events->cpus[cpu]);
        left_out_cpus_remove(events->left_out, cpu);
    }
    if (events->probes)
        probes_detach(events->probes);
    events->program = NULL;
}

void events_free(struct events *events)
{
    events_stop(events);
    for (int cpu = 0; cpu < events->cpu_count; cpu++)
        close_cpu(&events->cpus[cpu]);
    g_clear_pointer(&events->probes, probes_free);
    left_out_cpus_free(events->left_out);
    g_free(events->cpus);
    g_free(events->name);
    g_free(events);
}

enum trigger events_trigger(const struct events *events)
{
    return events->trigger;
}

bool events_leave_cpus_out(const struct events *events)
{
    return events->left_out;
}

char **events_probed_files(const struct events *events)
{
    return events->probes ? probes_files(events->probes) : NULL;
}

char *events_describe_probes(const struct events *events)
{
    return events->probes ? probes_describe(events->probes) : NULL;
}

const GArray *events_unwatched(const struct events *events)
{
    return events->probes ? probes_unwatched(events->probes) : NULL;
}

/* A counter's rate, a clock's period, or 1 for each event. */
static uint64_t period_of(const struct events *events, int cpu, int source)
{
    if (events->trigger != TRIGGER_PERIOD)
        return 1;
    if (events->attr.freq)
        return events->frequency_hz;
    double first = events->cpus[cpu].clock_share;
    return (uint64_t)(1e9 / events->frequency_hz / (source ? 1 - first : first));
}

static int open_event(struct perf_event_attr *attr, int cpu)
{
    return (int)syscall(SYS_perf_event_open, attr, -1, cpu, -1, PERF_FLAG_FD_CLOEXEC);
}

static bool open_source(struct events *events, int cpu, int source)
{
    events->attr.sample_period = period_of(events, cpu, source);
    int fd = events->cpus[cpu].fds[source] = open_event(&events->attr, cpu);
    return fd >= 0 &&
           ioctl(fd, PERF_EVENT_IOC_SET_BPF, bpf_program__fd(events->program->trigger)) == 0 &&
           ioctl(fd, PERF_EVENT_IOC_ENABLE, 0) == 0;
}

static bool open_doorbell(struct events *events, int cpu)
{
    struct perf_event_attr attr = software_event(PERF_COUNT_SW_BPF_OUTPUT);
    attr.sample_type = PERF_SAMPLE_RAW;
    attr.wakeup_events = 1;
    attr.disabled = false;
    int fd = events->cpus[cpu].fds[DOORBELL] = open_event(&attr, cpu);
    /* A ring that we cannot write to is overwritten, and so is never full. */
    void *ring = fd < 0 ? MAP_FAILED : mmap(NULL, ring_bytes(), PROT_READ, MAP_SHARED, fd, 0);
    if (ring == MAP_FAILED)
        return false;
    events->cpus[cpu].doorbell_ring = ring;
    return bpf_map_update_elem(events->program->doorbells_fd, &cpu, &fd, BPF_ANY) == 0;
}

/* Sets errno, to ENODEV for a CPU that is offline or left out. */
static bool open_cpu(struct events *events, int cpu)
{
    errno = ENODEV;
    if (left_out_cpus_has(events->left_out, cpu))
        return false;
    for (int source = 0; source < events->sources; source++)
        if (!open_source(events, cpu, source))
            return false;
    left_out_cpus_remove(events->left_out, cpu);
    return !events->has_doorbells || open_doorbell(events, cpu);
}

static bool open_cpus(struct events *events, GError **error)
{
    int opened = 0;
    for (int cpu = 0; cpu < events->cpu_count; cpu++) {
        if (open_cpu(events, cpu))
            opened++;
        else if (errno != ENODEV)
            break;
        /* A tracepoint's program runs on every CPU, whichever one its event is on. */
        if (opened && (events->trigger == TRIGGER_TRACEPOINT || cpu == events->cpu_count - 1))
            return true;
    }
    if (events->attr.type == PERF_TYPE_HARDWARE &&
        (errno == ENOENT || errno == EOPNOTSUPP || errno == ENODEV))
        return fail(error,
                    "this machine has no hardware counter (PMU) for %s, as is common in virtual "
                    "machines; leave out -e to sample by the CPU clock",
                    events->name);
    if (events->attr.freq && errno == EINVAL)
        return fail(error,
                    "the kernel refused the rate; lower -F to kernel.perf_event_max_sample_rate");
    return fail_errno(error, "cannot open the %s event",
                      events->sources ? events->name : "off-CPU");
}

bool events_start(struct events *events, struct program *program, GError **error)
{
    events->program = program;
    return events->probes
               ? probes_attach(events->probes, program, error)
               : left_out_cpus_start(events->left_out, program, error) && open_cpus(events, error);
}

bool events_set_frequency(struct events *events, unsigned frequency_hz, GError **error)
{
    events->frequency_hz = frequency_hz;
    for (int cpu = 0; cpu < events->cpu_count; cpu++) {
        for (int source = 0; source < events->sources; source++) {
            int fd = events->cpus[cpu].fds[source];
            uint64_t period = period_of(events, cpu, source);
            if (fd >= 0 && ioctl(fd, PERF_EVENT_IOC_PERIOD, &period) < 0)
                return fail_errno(error, "cannot change the rate");
        }
    }
    return true;
}

/* An event dies with its CPU, and stays dead when the CPU comes back: its time stands still. */
static bool is_alive(const struct events *events, struct cpu_events *cpu)
{
    int fd = cpu->fds[events->sources ? 0 : DOORBELL];
    uint64_t values[2];
    if (fd < 0 || read(fd, values, sizeof(values)) != sizeof(values) ||
        values[1] == cpu->enabled_ns)
        return false;
    cpu->enabled_ns = values[1];
    return true;
}

void events_follow_cpus(struct events *events)
{
    if (!events->program || events->probes || events->trigger == TRIGGER_TRACEPOINT)
        return;
    for (int cpu = 0; cpu < events->cpu_count; cpu++) {
        if (is_alive(events, &events->cpus[cpu]))
            continue;
        close_cpu(&events->cpus[cpu]);
        if (!open_cpu(events, cpu))
            close_cpu(&events->cpus[cpu]);
    }
}
