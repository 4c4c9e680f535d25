#include "sampler/clock.h"

#include <glib.h>
#include <string.h>

int64_t kernel_clock_ns(void)
{
    /* Its line is "monotonic SECONDS NANOSECONDS". A kernel with no time namespaces has no file. */
    g_autofree char *offsets = NULL;
    g_file_get_contents("/proc/self/timens_offsets", &offsets, NULL, NULL);
    char *at = offsets ? strstr(offsets, "monotonic") : NULL;
    int64_t seconds = at ? g_ascii_strtoll(at + strlen("monotonic"), &at, 10) : 0;
    int64_t nanoseconds = at ? g_ascii_strtoll(at, NULL, 10) : 0;
    return g_get_monotonic_time() * 1000 - seconds * 1000000000 - nanoseconds;
}
