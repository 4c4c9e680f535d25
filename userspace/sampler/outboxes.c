#include "sampler/outboxes.h"

#include <sys/mman.h>

struct outboxes {
    uint8_t *start;
    size_t count;
    size_t ring_bytes;
};

static size_t mapped_bytes(const struct outboxes *outboxes)
{
    return outboxes->count * outbox_size(outboxes->ring_bytes);
}

struct outboxes *outboxes_map(const struct program *program)
{
    struct outboxes outboxes = {NULL, program->outbox_count, program->outbox_bytes};
    outboxes.start = mmap(NULL, mapped_bytes(&outboxes), PROT_READ | PROT_WRITE, MAP_SHARED,
                          program->outboxes_fd, 0);
    return outboxes.start == MAP_FAILED ? NULL : g_memdup2(&outboxes, sizeof(outboxes));
}

void outboxes_unmap(struct outboxes *outboxes)
{
    munmap(outboxes->start, mapped_bytes(outboxes));
    g_free(outboxes);
}

void outboxes_consume(struct outboxes *outboxes, ring_buffer_sample_fn take, void *context)
{
    for (size_t cpu = 0; cpu < outboxes->count; cpu++) {
        struct outbox *outbox = (void *)(outboxes->start + cpu * outbox_size(outboxes->ring_bytes));
        uint64_t written = __atomic_load_n(&outbox->written, __ATOMIC_ACQUIRE);
        for (uint64_t read = outbox->read; read < written;) {
            struct sample_header *header = (void *)(outbox->bytes + read % outboxes->ring_bytes);
            size_t size = sample_bytes(header);
            take(context, header, size);
            read += size;
        }
        __atomic_store_n(&outbox->read, written, __ATOMIC_RELEASE);
    }
}
