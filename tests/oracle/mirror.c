#include "tests/oracle/mirror.h"

#include <errno.h>
#include <limits.h>
#include <sys/mman.h>
#include <sys/uio.h>
#include <unistd.h>

/* Each is copied twice for every system call. */
#define MAX_KEPT_WRITABLE_PAGES 128
#define MAX_KEPT_PAGES 4096
/* Half of the kernel's default bound on mappings. */
#define MAX_WRITABLE_PAGES 32000

static struct {
    pid_t tid;
    bool open;
    GArray *mappings;
    unsigned reserved; /* so many of them, from the first */
    size_t page_count, writable_count;
    struct iovec writable[MAX_WRITABLE_PAGES];
} mirror;

static struct iovec range_of(unsigned index)
{
    const struct mapping *mapping = &g_array_index(mirror.mappings, struct mapping, index);
    return (struct iovec){(void *)mapping->start, mapping->end - mapping->start};
}

static void start_again(GArray *mappings)
{
    while (mirror.reserved > 0) {
        struct iovec range = range_of(--mirror.reserved);
        munmap(range.iov_base, range.iov_len);
    }
    g_array_ref(mappings);
    g_clear_pointer(&mirror.mappings, g_array_unref);
    mirror.mappings = mappings;
    mirror.page_count = mirror.writable_count = 0;

    int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED_NOREPLACE;
    for (; mirror.reserved < mappings->len; mirror.reserved++) {
        struct iovec range = range_of(mirror.reserved);
        if (mmap(range.iov_base, range.iov_len, PROT_NONE, flags, -1, 0) == MAP_FAILED)
            return;
    }
}

static bool copy_writable(typeof(process_vm_readv) copy)
{
    for (size_t done = 0; done < mirror.writable_count; done += IOV_MAX) {
        const struct iovec *pages = mirror.writable + done;
        size_t count = MIN(mirror.writable_count - done, IOV_MAX);
        if (copy(mirror.tid, pages, count, pages, count, 0) != (ssize_t)(count * pages->iov_len))
            return false;
    }
    return true;
}

bool mirror_open(pid_t tid, GArray *mappings)
{
    mirror.tid = tid;
    if (mappings != mirror.mappings || mirror.writable_count > MAX_KEPT_WRITABLE_PAGES ||
        mirror.page_count > MAX_KEPT_PAGES || !copy_writable(process_vm_readv))
        start_again(mappings);
    return mirror.open = mirror.reserved == mappings->len;
}

void mirror_close(void)
{
    if (!copy_writable(process_vm_writev) && errno != ESRCH)
        g_error("cannot write to process %d", mirror.tid);
    mirror.open = false;
}

bool mirror_is_open(void)
{
    return mirror.open;
}

bool mirror_fill(uint64_t address)
{
    size_t size = (size_t)getpagesize();
    struct iovec page = {(void *)(address & -size), size};
    const struct mapping *mapping = mirror.open ? mapping_at(mirror.mappings, address) : NULL;
    if (!mapping || !mapping->copyable || mirror.writable_count == MAX_WRITABLE_PAGES)
        return false;
    /* With the page here, this is an access that the process may not make either. */
    unsigned char is_here = 0;
    if (mincore(page.iov_base, size, &is_here) == 0 && is_here)
        return false;

    bool copied = mprotect(page.iov_base, size, PROT_READ | PROT_WRITE) == 0 &&
                  process_vm_readv(mirror.tid, &page, 1, &page, 1, 0) == (ssize_t)size;
    mirror.page_count++;
    if (copied && mapping->writable) {
        mirror.writable[mirror.writable_count++] = page;
        return true;
    }
    return mprotect(page.iov_base, size, copied ? PROT_READ : PROT_NONE) == 0 && copied;
}

size_t mirror_extent(uint64_t address, size_t size)
{
    size_t extent = 0;
    while (extent < size) {
        const struct mapping *mapping = mapping_at(mirror.mappings, address + extent);
        if (!mapping || !mapping->copyable)
            return extent;
        extent = mapping->end - address;
    }
    return size;
}
