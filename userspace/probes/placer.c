#include "probes/placer.h"

#include "probes/allocators.h"
#include "sandbox/worker.h"

#include <sys/mman.h>
#include <sys/stat.h>

#define MAX_REQUEST_BYTES (16 << 20)
#define MAX_SITES 65536

static const struct worker_limits limits = {.memory_bytes = 2ULL << 30, .reply_seconds = 60};

static bool placer_main(struct channel *parent, GError **error)
{
    autofd int fd = -1;
    g_autoptr(GBytes) request = channel_receive(parent, MAX_REQUEST_BYTES, &fd, error);
    if (!request)
        return false;
    g_autoptr(GVariant) names =
        g_variant_new_from_bytes(G_VARIANT_TYPE_BYTESTRING_ARRAY, request, true);
    g_auto(GStrv) functions = g_variant_dup_bytestring_array(names, NULL);

    struct stat status;
    if (fstat(fd, &status) != 0)
        return fail_errno(error, "cannot examine the file");
    size_t size = (size_t)status.st_size;
    /* A private mapping would hold the breakpoints of whoever else probes the file. */
    char *bytes = size ? mmap(NULL, size, PROT_READ, MAP_SHARED, fd, 0) : NULL;
    if (bytes == MAP_FAILED)
        return fail_errno(error, "cannot map the file");
    elf_version(EV_CURRENT);
    Elf *elf = elf_memory(bytes, size);
    g_autoptr(GArray) sites =
        *functions ? sites_find(elf, functions, error) : allocator_sites_find(elf, error);
    return sites &&
           channel_send(parent, sites->data, sites->len * sizeof(struct probe_site), -1, error);
}

GBytes *placer_ask(int fd, char **functions, GError **error)
{
    g_autoptr(GVariant) names = g_variant_new_bytestring_array((const char **)functions, -1);
    autoptr(channel) placer = worker_start(placer_main, &limits, error);
    if (!placer ||
        !channel_send(placer, g_variant_get_data(names), g_variant_get_size(names), fd, error))
        return NULL;
    return channel_receive(placer, MAX_SITES * sizeof(struct probe_site), NULL, error);
}
