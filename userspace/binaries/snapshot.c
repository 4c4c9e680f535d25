#include "binaries/snapshot.h"

#include <signal.h>
#include <stdint.h>
#include <sys/mman.h>
#include <unistd.h>

#define CHUNK_BYTES (128 << 10)

static struct snapshot {
    char *start;
    size_t size;
    int fd;
} snapshots[2];
static size_t snapshot_count;

/* What a truncated file no longer has reads as zeros. */
static bool copy_chunk(const struct snapshot *snapshot, size_t offset)
{
    offset -= offset % CHUNK_BYTES;
    size_t size = MIN(CHUNK_BYTES, snapshot->size - offset);
    return mmap(snapshot->start + offset, size, PROT_READ | PROT_WRITE,
                MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED | MAP_POPULATE, -1, 0) != MAP_FAILED &&
           pread(snapshot->fd, snapshot->start + offset, size, (off_t)offset) >= 0;
}

static void on_fault(int number, siginfo_t *fault, G_GNUC_UNUSED void *context)
{
    for (size_t i = 0; i < snapshot_count; i++) {
        size_t offset = (uintptr_t)fault->si_addr - (uintptr_t)snapshots[i].start;
        if (offset >= snapshots[i].size)
            continue;
        if (!copy_chunk(&snapshots[i], offset))
            _exit(1);
        return;
    }
    /* A real crash: let it happen again. */
    signal(number, SIG_DFL);
}

void *snapshot_map(int fd, size_t size, GError **error)
{
    g_assert(snapshot_count < G_N_ELEMENTS(snapshots));
    char *start = mmap(NULL, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (start == MAP_FAILED) {
        error_set_errno(error, "cannot map the file");
        return NULL;
    }
    snapshots[snapshot_count++] = (struct snapshot){start, size, fd};
    sigaction(SIGSEGV, &(struct sigaction){.sa_sigaction = on_fault, .sa_flags = SA_SIGINFO}, NULL);
    return start;
}

void snapshot_unmap_all(void)
{
    for (; snapshot_count > 0; snapshot_count--)
        munmap(snapshots[snapshot_count - 1].start, snapshots[snapshot_count - 1].size);
}
