#include "stacks/perf_map.h"

#include "base/scope.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    autofd int fd = memfd_create("map", 0);
    if (write(fd, data, size) != (ssize_t)size)
        abort();

    struct perf_map_query queries[] = {{0x7f10, 0, size, NULL, false},
                                       {0x7f20, size / 3, size / 2, NULL, false},
                                       {0, size, size, NULL, false},
                                       {UINT64_MAX, 0, 0, NULL, false}};
    perf_map_search(fd, queries, G_N_ELEMENTS(queries));
    for (size_t i = 0; i < G_N_ELEMENTS(queries); i++) {
        const char *name = queries[i].name;
        if (name && (!*name || strlen(name) > PERF_MAP_MAX_NAME_BYTES || strchr(name, '\n')))
            abort();
        g_free(queries[i].name);
    }
    return 0;
}
