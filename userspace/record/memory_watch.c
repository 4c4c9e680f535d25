#include "record/memory_watch.h"

#include "base/memory.h"
#include "sandbox/worker.h"

#include <inttypes.h>
#include <malloc.h>

/* For a worker that finds names, and for the samples that are still in the rings. */
#define SPARE_BYTES (4 * MIB)
#define LOOK_PERIOD_US (G_TIME_SPAN_SECOND / 2)
/* Above the size of a deferred sample, which would otherwise cost two system calls. */
#define OWN_MAPPING_BYTES (512 << 10)

void memory_watch_init(struct memory_watch *watch)
{
    *watch = (struct memory_watch){0};
    /* Left to adapt, glibc copies large arrays as they grow, and keeps what they grew out of. */
    mallopt(M_MMAP_THRESHOLD, OWN_MAPPING_BYTES);
    mallopt(M_TRIM_THRESHOLD, 2 * OWN_MAPPING_BYTES);
}

/* Without the held samples, which have a share of their own. */
static bool exceeds(struct sampler_memory memory, uint64_t allowed_bytes)
{
    allowed_bytes += memory.held_bytes;
    if (memory_heap_bytes() + memory.finishing_bytes <= allowed_bytes)
        return false;
    /* Much of it may be free already. */
    malloc_trim(0);
    return memory_heap_bytes() + memory.finishing_bytes > allowed_bytes;
}

static bool has_room_for(struct memory_watch *watch, uint64_t needed_bytes)
{
    int64_t now_us = g_get_monotonic_time();
    uint64_t heap_bytes = memory_heap_bytes();
    if (now_us - watch->looked_at_us > LOOK_PERIOD_US ||
        heap_bytes + needed_bytes > watch->heap_bytes + watch->room_bytes / 2)
        *watch = (struct memory_watch){now_us, memory_room_bytes(), heap_bytes};
    return needed_bytes <= watch->room_bytes;
}

bool memory_watch_check(struct memory_watch *watch, struct sampler *sampler, GError **error)
{
    struct sampler_memory memory = sampler_memory(sampler);
    if (exceeds(memory, memory.heap_limit_bytes))
        return fail(error,
                    "it filled its share of the %" PRIu64 " MiB of memory that unspool may use; "
                    "lower -F, or raise --memory or the cgroup's limit",
                    (uint64_t)(memory.total_limit_bytes / MIB));
    return has_room_for(watch, memory.finishing_bytes + SPARE_BYTES) ||
           fail(error, "the machine or the cgroup had only just enough memory left to save it");
}

bool memory_is_half_spent(struct sampler *sampler)
{
    struct sampler_memory memory = sampler_memory(sampler);
    return exceeds(memory, memory.heap_limit_bytes / 2);
}

uint64_t memory_share_for_naming(struct sampler_memory memory)
{
    malloc_trim(0);
    uint64_t share_bytes = memory_room_bytes() / 8 * 3, heap_bytes = memory_heap_bytes();
    workers_ration_memory(MIN(share_bytes, memory.worker_limit_bytes), memory.worker_limit_bytes);
    /* The rings and the tables have gone, so the heap may pass its share. */
    return MIN(heap_bytes + share_bytes,
               MAX(memory.heap_limit_bytes, memory.total_limit_bytes / 2));
}
