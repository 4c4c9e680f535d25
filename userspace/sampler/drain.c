#include "sampler/drain.h"

#include "base/thread.h"
#include "sampler/deferred.h"
#include "sampler/percpu_rings.h"

#include <poll.h>
#include <sys/eventfd.h>

#define TICK_US (G_TIME_SPAN_SECOND / 10)

struct drain {
    struct program *program;
    struct live_profile *live;
    struct miss_handler *misses;
    void (*tick)(void *);
    void *context;
    int quit_fd;
    GThread *thread;
    GMutex lock; /* for the rest, which take one reader at a time */
    struct ring_buffer *samples_ring, *misses_ring;
    struct percpu_rings *percpu_rings;
    bool cpu_is_wanted;
};

static int on_record(void *context, void *record, size_t size)
{
    struct drain *drain = context;
    switch (*(const uint8_t *)record) {
    case RECORD_SAMPLE:
        live_profile_add(drain->live, record, false);
        break;
    case RECORD_FILE:
        miss_handler_report(drain->misses, &((const struct file_record *)record)->report);
        break;
    case RECORD_NEED:
        miss_handler_need(drain->misses, &((const struct need_record *)record)->key);
        break;
    case RECORD_CODE:
        if (live_profile_add_code(drain->live, record, size))
            program_forget_code(drain->program);
        break;
    case RECORD_HEAP:
        live_profile_add_heap(drain->live, record);
        break;
    case RECORD_CPU_WANTED:
        drain->cpu_is_wanted = true;
        break;
    case RECORD_DEFERRED:
        /* Its code was sent before it, but by the other ring. */
        if (deferred_sample(record)->header.section_words[SECTION_LANGUAGE] ||
            deferred_sample(record)->header.section_words[SECTION_CONTEXT])
            ring_buffer__consume(drain->samples_ring);
        miss_handler_defer(drain->misses, record, size);
        break;
    default:
        g_error("the BPF programs sent a record of the unknown kind %u", *(const uint8_t *)record);
    }
    return 0;
}

void drain_now(struct drain *drain)
{
    LOCK_SCOPE(&drain->lock);
    ring_buffer__consume(drain->misses_ring);
    ring_buffer__consume(drain->samples_ring);
    /* There is a record for each CPU, and one tick serves them all. */
    if (drain->cpu_is_wanted)
        drain->tick(drain->context);
    drain->cpu_is_wanted = false;
    percpu_rings_consume(drain->percpu_rings, on_record, drain);
}

static void *run(void *context)
{
    struct drain *drain = context;
    struct pollfd ready[] = {{drain->quit_fd, POLLIN, 0},
                             {ring_buffer__epoll_fd(drain->samples_ring), POLLIN, 0},
                             {ring_buffer__epoll_fd(drain->misses_ring), POLLIN, 0}};
    int64_t ticked_at_us = g_get_monotonic_time();
    while (!ready[0].revents) {
        poll(ready, G_N_ELEMENTS(ready), drain->program->limits.drain_period_ms);
        int64_t now_us = g_get_monotonic_time();
        drain->program->shared->clock = (uint64_t)(now_us / TICK_US);
        drain_now(drain);
        if (now_us - ticked_at_us >= G_TIME_SPAN_SECOND) {
            drain->tick(drain->context);
            ticked_at_us = now_us;
        }
    }
    return NULL;
}

struct drain *drain_start(struct program *program, struct live_profile *live,
                          struct miss_handler *misses, void (*tick)(void *), void *context,
                          GError **error)
{
    struct drain *drain = g_new(struct drain, 1);
    *drain = (struct drain){
        .program = program,
        .live = live,
        .misses = misses,
        .tick = tick,
        .context = context,
        .quit_fd = eventfd(0, EFD_CLOEXEC),
        .samples_ring = ring_buffer__new(program->samples_fd, on_record, drain, NULL),
        .misses_ring = ring_buffer__new(program->misses_fd, on_record, drain, NULL),
        .percpu_rings = percpu_rings_map(program),
    };
    g_mutex_init(&drain->lock);
    if (drain->quit_fd < 0 || !drain->samples_ring || !drain->misses_ring || !drain->percpu_rings) {
        error_set_errno(error, "cannot map the ring buffers");
        drain_free(drain);
        return NULL;
    }
    program->shared->clock = (uint64_t)(g_get_monotonic_time() / TICK_US);
    drain->thread = thread_start("drain", run, drain, error);
    if (!drain->thread)
        g_clear_pointer(&drain, drain_free);
    return drain;
}

void drain_free(struct drain *drain)
{
    if (drain->thread) {
        eventfd_write(drain->quit_fd, 1);
        g_thread_join(drain->thread);
    }
    ring_buffer__free(drain->samples_ring);
    ring_buffer__free(drain->misses_ring);
    g_clear_pointer(&drain->percpu_rings, percpu_rings_unmap);
    fd_clear(&drain->quit_fd);
    g_mutex_clear(&drain->lock);
    g_free(drain);
}
