#include "sampler/limits.h"

#include "bpf/records.h"

#include <inttypes.h>

/* Measured: the programs, their maps of a fixed size, page tables and thread stacks. */
#define KERNEL_BYTES (5 * MIB)
#define KERNEL_BYTES_PER_CPU (112ULL << 10) /* for each program that can be under way on it */
#define WAITS_MAP_BYTES (9 * MIB)
#define WAKERS_BYTES (6 * MIB)
#define IDLE_HEAP_BYTES (3 * MIB)
/* libbpf and the verifier need most of this while the programs load. */
#define LEAST_SHARED_BYTES (16 * MIB)

#define LEAST_SAMPLES_RING_BYTES (MIB / 2)
#define LEAST_MISSES_RING_BYTES (2 * MIB)
/* With less for each, fewer files are loaded at once. */
#define USUAL_WORKER_BYTES (64 * MIB)
#define NEVER (UINT64_MAX / 2)

/* The most that a recording wants. Loaders mostly wait, and one hung file must not stop all. */
static const struct limits recording = {
    .drain_period_ms = 100,
    .table_bytes = 256 * MIB,
    .held_bytes = 256 * MIB,
    .code_bytes = 32 * MIB,
    .loaders = 4,
    .preloads = true,
    .loaded_file_ticks = NEVER,
    .unloaded_file_ticks = NEVER,
};

static const struct limits continuous = {
    .drain_period_ms = 1000,
    .table_bytes = 16 * MIB,
    .held_bytes = 16 * MIB,
    .code_bytes = 3 * MIB,
    .loaders = 2,
    .has_spare_loader = true,  /* its worker fits in the heap's share, which stays unused */
    .loaded_file_ticks = 6000, /* ten minutes */
    /* Sooner, because the process that led to the file may be gone. */
    .unloaded_file_ticks = 100,
};

struct resources resources_now(void)
{
    return (struct resources){memory_room_bytes(), (unsigned)sysconf(_SC_NPROCESSORS_ONLN)};
}

static uint32_t ring_bytes(uint64_t wanted, uint64_t least, uint64_t most)
{
    return 1U << g_bit_storage(CLAMP(wanted, least, most) - 1);
}

static void size_rings(struct limits *limits, const struct sampler_options *options, uint64_t cpus)
{
    /* Half a second of samples with 128 frames each. */
    uint64_t wanted = cpus * options->frequency_hz * 512;
    uint64_t least = modes[options->mode].least_ring_bytes / (options->continuous ? 4 : 1);
    limits->samples_ring_bytes = ring_bytes(wanted, least, 256 * MIB);
    limits->misses_ring_bytes = options->continuous
                                    ? ring_bytes(cpus * MIB / 8, LEAST_MISSES_RING_BYTES, 16 * MIB)
                                    : ring_bytes(cpus * MIB, 8 * MIB, 64 * MIB);
    /* What a CPU usually sends between two drains. The shared ring takes the rest. */
    limits->percpu_ring_bytes =
        ring_bytes((uint64_t)options->frequency_hz * limits->drain_period_ms / 2, 4096, MIB / 4);
}

static uint64_t fixed_bytes(const struct limits *limits, const struct sampler_options *options,
                            uint64_t cpus)
{
    return KERNEL_BYTES + IDLE_HEAP_BYTES +
           cpus * (modes[options->mode].workspaces * KERNEL_BYTES_PER_CPU +
                   limits->percpu_ring_bytes) +
           (modes[options->mode].times_waits ? WAITS_MAP_BYTES : 0) +
           (options->wakers ? WAKERS_BYTES : 0);
}

/* Cuts @share down to one part in @parts of what is @left, and takes it from that. */
static void take(uint64_t *share, unsigned parts, uint64_t *left)
{
    *share = MIN(*share, *left / parts);
    *left -= *share;
}

static void take_ring(uint32_t *ring, uint64_t least, uint64_t *left)
{
    while (*ring > least && *ring > *left / 6)
        *ring /= 2;
    *left -= *ring;
}

static void share_out(struct limits *limits, const struct sampler_options *options, uint64_t left)
{
    take_ring(&limits->samples_ring_bytes, LEAST_SAMPLES_RING_BYTES, &left);
    take_ring(&limits->misses_ring_bytes, LEAST_MISSES_RING_BYTES, &left);
    /* A continuous sampler's profile is taken often, so it stays small. */
    unsigned parts = options->continuous ? 3 : 8;
    limits->table_bytes = options->table_memory_bytes ?: limits->table_bytes;
    take(&limits->table_bytes, options->table_memory_bytes ? 2 : parts, &left);
    take(&limits->held_bytes, parts, &left);

    uint64_t workers_bytes = limits->lone_worker_bytes;
    take(&workers_bytes, 2, &left);
    limits->loaders = (unsigned)CLAMP(workers_bytes / USUAL_WORKER_BYTES, 1, limits->loaders);
    limits->worker_bytes = workers_bytes / limits->loaders;
    limits->heap_bytes = IDLE_HEAP_BYTES + left;
    limits->code_bytes = MIN(limits->code_bytes, limits->heap_bytes / 8);
}

bool limits_compute(const struct sampler_options *options, struct resources resources,
                    struct limits *limits, GError **error)
{
    uint64_t bound = options->memory_bytes ?: DEFAULT_MEMORY_BYTES + options->table_memory_bytes;
    *limits = options->continuous ? continuous : recording;
    /* The rest is for the page cache, and for the others who share the memory. */
    limits->total_bytes = MIN(bound, resources.room_bytes / 4 * 3);
    limits->lone_worker_bytes = bound / 8 * 3;
    /* The other slots are left for new binaries and for retired ones. */
    limits->files = TABLE_SLOTS / 4 * 3;
    size_rings(limits, options, resources.cpus);

    uint64_t fixed = fixed_bytes(limits, options, resources.cpus);
    uint64_t least = fixed + LEAST_SHARED_BYTES;
    if (bound < least)
        return fail_usage(error, "--memory must be at least %" PRIu64 "M for this recording",
                          (uint64_t)(least / MIB + 1));
    if (limits->total_bytes < least)
        return fail(error,
                    "sampling needs %" PRIu64 " MiB of memory, but the machine or the cgroup's "
                    "memory limit leaves only %" PRIu64 " MiB",
                    (uint64_t)(least / 3 * 4 / MIB + 1), (uint64_t)(resources.room_bytes / MIB));
    share_out(limits, options, limits->total_bytes - fixed);
    return true;
}
