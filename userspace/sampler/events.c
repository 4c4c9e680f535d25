#include "sampler/events.h"

#include "sampler/event_names.h"
#include "sampler/probes.h"

#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>

struct cpu_event {
    int fd;                            /* -1 while the CPU is offline */
    struct perf_event_mmap_page *ring; /* gets no samples, only the kernel's notes of throttling */
    uint64_t enabled_ns;
};

struct events {
    enum trigger trigger;
    struct perf_event_attr attr;
    char *name;
    struct probes *probes;       /* NULL unless TRIGGER_PROBE */
    struct bpf_program *program; /* NULL unless started */
    struct cpu_event *cpus;
    int cpu_count;
};

static void set_rate(struct perf_event_attr *attr, unsigned frequency_hz)
{
    attr->freq = attr->type == PERF_TYPE_HARDWARE;
    attr->sample_period = attr->freq ? frequency_hz : 1000000000 / frequency_hz;
}

static bool choose_events(struct events *events, const struct sampler_options *options,
                          GError **error)
{
    if (options->mode == SAMPLE_OFF_CPU)
        return true;
    if (options->mode == SAMPLE_PROBES) {
        events->trigger = TRIGGER_PROBE;
        events->probes = probes_new(options->probes, error);
        return events->probes;
    }

    struct perf_event_attr *attr = &events->attr;
    *attr = (struct perf_event_attr){
        .size = sizeof(*attr),
        .type = PERF_TYPE_SOFTWARE,
        .config = PERF_COUNT_SW_CPU_CLOCK,
        .sample_period = 1,
        .read_format = PERF_FORMAT_TOTAL_TIME_ENABLED,
        .disabled = true,
    };
    bool named = options->mode == SAMPLE_EVENT;
    events->name = g_strdup(named ? options->event : "cpu-clock");
    if (named && !event_from_name(options->event, attr, error))
        return false;
    if (!named || attr->type == PERF_TYPE_HARDWARE) {
        events->trigger = TRIGGER_PERIOD;
        set_rate(attr, options->frequency_hz);
    } else {
        events->trigger =
            attr->type == PERF_TYPE_TRACEPOINT ? TRIGGER_TRACEPOINT : TRIGGER_EACH_EVENT;
    }
    return true;
}

struct events *events_new(const struct sampler_options *options, GError **error)
{
    struct events *events = g_new0(struct events, 1);
    events->cpu_count = MAX(libbpf_num_possible_cpus(), 1);
    events->cpus = g_new0(struct cpu_event, events->cpu_count);
    for (int cpu = 0; cpu < events->cpu_count; cpu++)
        events->cpus[cpu].fd = -1;
    if (!choose_events(events, options, error))
        g_clear_pointer(&events, events_free);
    return events;
}

static size_t ring_bytes(void)
{
    return 2 * (size_t)getpagesize();
}

static void close_cpu(struct cpu_event *event)
{
    if (event->ring)
        munmap(event->ring, ring_bytes());
    fd_clear(&event->fd);
    *event = (struct cpu_event){.fd = -1};
}

void events_stop(struct events *events)
{
    for (int cpu = 0; cpu < events->cpu_count; cpu++) {
        /* Closing is not enough while a child that has not called exec holds the descriptor. */
        if (events->cpus[cpu].fd >= 0)
            ioctl(events->cpus[cpu].fd, PERF_EVENT_IOC_DISABLE, 0);
        close_cpu(&events->cpus[cpu]);
    }
    if (events->probes)
        probes_detach(events->probes);
    events->program = NULL;
}

void events_free(struct events *events)
{
    events_stop(events);
    g_clear_pointer(&events->probes, probes_free);
    g_free(events->cpus);
    g_free(events->name);
    g_free(events);
}

enum trigger events_trigger(const struct events *events)
{
    return events->trigger;
}

char **events_probed_files(const struct events *events)
{
    return events->probes ? probes_files(events->probes) : NULL;
}

/* Sets errno, to ENODEV for a CPU that is offline. */
static bool open_cpu(struct events *events, int cpu)
{
    autofd int fd =
        (int)syscall(SYS_perf_event_open, &events->attr, -1, cpu, -1, PERF_FLAG_FD_CLOEXEC);
    if (fd < 0 || ioctl(fd, PERF_EVENT_IOC_SET_BPF, bpf_program__fd(events->program)) < 0)
        return false;
    struct cpu_event *event = &events->cpus[cpu];
    if (events->trigger == TRIGGER_PERIOD) {
        void *ring = mmap(NULL, ring_bytes(), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
        event->ring = ring == MAP_FAILED ? NULL : ring;
    }
    event->fd = g_steal_fd(&fd);
    return ioctl(event->fd, PERF_EVENT_IOC_ENABLE, 0) == 0;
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
    return fail_errno(error, "cannot open the %s event", events->name);
}

bool events_start(struct events *events, struct bpf_program *program, GError **error)
{
    events->program = program;
    if (events->trigger == TRIGGER_NONE)
        return true;
    return events->trigger == TRIGGER_PROBE ? probes_attach(events->probes, program, error)
                                            : open_cpus(events, error);
}

bool events_set_frequency(struct events *events, unsigned frequency_hz, GError **error)
{
    if (events->trigger != TRIGGER_PERIOD)
        return true;
    set_rate(&events->attr, frequency_hz);
    for (int cpu = 0; cpu < events->cpu_count; cpu++)
        if (events->cpus[cpu].fd >= 0 &&
            ioctl(events->cpus[cpu].fd, PERF_EVENT_IOC_PERIOD, &events->attr.sample_period) < 0)
            return fail_errno(error, "cannot change the rate");
    return true;
}

/* An event dies with its CPU, and stays dead when the CPU comes back: its time stands still. */
static bool is_alive(struct cpu_event *event)
{
    uint64_t values[2];
    if (event->fd < 0 || read(event->fd, values, sizeof(values)) != sizeof(values) ||
        values[1] == event->enabled_ns)
        return false;
    event->enabled_ns = values[1];
    return true;
}

void events_follow_cpus(struct events *events)
{
    if (!events->program ||
        (events->trigger != TRIGGER_PERIOD && events->trigger != TRIGGER_EACH_EVENT))
        return;
    for (int cpu = 0; cpu < events->cpu_count; cpu++) {
        if (is_alive(&events->cpus[cpu]))
            continue;
        close_cpu(&events->cpus[cpu]);
        if (!open_cpu(events, cpu))
            close_cpu(&events->cpus[cpu]);
    }
}

uint64_t events_take_throttles(struct events *events)
{
    uint64_t throttles = 0;
    for (int cpu = 0; cpu < events->cpu_count; cpu++) {
        struct perf_event_mmap_page *ring = events->cpus[cpu].ring;
        if (!ring)
            continue;
        uint64_t head = __atomic_load_n(&ring->data_head, __ATOMIC_ACQUIRE);
        for (uint64_t at = ring->data_tail; at < head;) {
            const struct perf_event_header *header =
                (const void *)((char *)ring + ring->data_offset + at % ring->data_size);
            throttles += header->type == PERF_RECORD_THROTTLE;
            at += header->size;
        }
        __atomic_store_n(&ring->data_tail, head, __ATOMIC_RELEASE);
    }
    return throttles;
}
