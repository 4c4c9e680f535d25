#include "sampler/percpu_rings.h"

#include <sys/mman.h>

struct percpu_rings {
    uint8_t *start;
    size_t count;
    size_t ring_bytes;
};

static size_t mapped_bytes(const struct percpu_rings *percpu_rings)
{
    return percpu_rings->count * percpu_ring_size(percpu_rings->ring_bytes);
}

struct percpu_rings *percpu_rings_map(const struct program *program)
{
    struct percpu_rings percpu_rings = {NULL, program->percpu_ring_count,
                                        program->percpu_ring_bytes};
    percpu_rings.start = mmap(NULL, mapped_bytes(&percpu_rings), PROT_READ | PROT_WRITE, MAP_SHARED,
                              program->percpu_rings_fd, 0);
    return percpu_rings.start == MAP_FAILED ? NULL : g_memdup2(&percpu_rings, sizeof(percpu_rings));
}

void percpu_rings_unmap(struct percpu_rings *percpu_rings)
{
    munmap(percpu_rings->start, mapped_bytes(percpu_rings));
    g_free(percpu_rings);
}

void percpu_rings_consume(struct percpu_rings *percpu_rings, ring_buffer_sample_fn take,
                          void *context)
{
    for (size_t cpu = 0; cpu < percpu_rings->count; cpu++) {
        struct percpu_ring *percpu_ring =
            (void *)(percpu_rings->start + cpu * percpu_ring_size(percpu_rings->ring_bytes));
        uint64_t written = __atomic_load_n(&percpu_ring->written, __ATOMIC_ACQUIRE);
        for (uint64_t read = percpu_ring->read; read < written;) {
            struct sample_header *header =
                (void *)(percpu_ring->bytes + read % percpu_rings->ring_bytes);
            size_t size = sample_bytes(header);
            take(context, header, size);
            read += size;
        }
        __atomic_store_n(&percpu_ring->read, written, __ATOMIC_RELEASE);
    }
}
