/* A whole import, short of opening the files that the recording names. */
#include "import/import.h"

#include <sys/mman.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    autofd int fd = memfd_create("perf.data", 0);
    if (pwrite(fd, data, size, 0) != (ssize_t)size)
        __builtin_trap();
    struct profile *profile =
        import_perf_data(fd, &(struct import_options){.timeline = size % 2}, NULL);
    g_clear_pointer(&profile, profile_free);
    return 0;
}
