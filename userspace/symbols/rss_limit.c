#include "symbols/rss_limit.h"

#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>

/* What the kernel maps for one fault, unless the file is cached in larger folios. */
#define FAULT_AROUND_BYTES (64 << 10)

static struct {
    GSList *files; /* struct mapped_file */
    long budget_kib;
    long allowed_faults;
    long faults_at_trim;
    long peak_kib;
} resident;

void rss_limit_set(uint64_t bytes)
{
    struct rusage usage = {0};
    getrusage(RUSAGE_SELF, &usage);
    resident.budget_kib = (long)(bytes >> 10);
    resident.peak_kib = MAX(usage.ru_maxrss, resident.budget_kib);
    /* The rest is for the heap and the program itself. */
    resident.allowed_faults = (long)(bytes / 4 / FAULT_AROUND_BYTES);
}

struct mapped_file {
    void *start;
    size_t size;
};

static void unmap_file(void *data)
{
    struct mapped_file *file = data;
    resident.files = g_slist_remove(resident.files, file);
    munmap(file->start, file->size);
    g_free(file);
}

GBytes *rss_limit_map(int fd, GError **error)
{
    struct stat status;
    if (fstat(fd, &status) == 0 && status.st_size == 0)
        return g_bytes_new("", 0);
    struct mapped_file file = {.size = (size_t)status.st_size};
    file.start = mmap(NULL, file.size, PROT_READ, MAP_SHARED, fd, 0);
    if (file.start == MAP_FAILED) {
        error_set_errno(error, "cannot map it");
        return NULL;
    }
    resident.files = g_slist_prepend(resident.files, g_memdup2(&file, sizeof file));
    return g_bytes_new_with_free_func(file.start, file.size, unmap_file, resident.files->data);
}

void rss_limit_trim(void)
{
    struct rusage usage;
    if (!resident.budget_kib || getrusage(RUSAGE_SELF, &usage) != 0)
        return;
    long faults = usage.ru_minflt + usage.ru_majflt;
    if (usage.ru_maxrss > resident.peak_kib) {
        /* Faults map more than was assumed. */
        resident.peak_kib = usage.ru_maxrss;
        resident.allowed_faults = MAX((faults - resident.faults_at_trim) / 2, 8);
    } else if (faults - resident.faults_at_trim < resident.allowed_faults) {
        return;
    }
    for (GSList *link = resident.files; link; link = link->next) {
        const struct mapped_file *file = link->data;
        madvise(file->start, file->size, MADV_DONTNEED);
    }
    resident.faults_at_trim = faults;
}
