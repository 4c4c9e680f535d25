#include "import/moved_binary.h"

#include "symbols/catalog.h"
#include "symbols/debug_file.h"
#include "symbols/download.h"

#include <fcntl.h>

/* perf keeps 20 bytes of a longer ID, and old versions pad a shorter one with zeros. */
gboolean is_recorded_build_id(const void *recorded, const void *actual)
{
    size_t length = MIN(strlen(actual), 40);
    const char *text = recorded;
    return length > 0 && strncmp(text, actual, length) == 0 &&
           text[length + strspn(text + length, "0")] == '\0';
}

/* Takes @fd, which may be -1. */
static struct binary *load_if_recorded(struct binary_store *store, int fd, const char *recorded_id,
                                       const char *path)
{
    autofd int owned = fd;
    autoptr(binary) binary = owned < 0 ? NULL : binary_load_fd(store, owned, path, NULL);
    return binary && is_recorded_build_id(recorded_id, binary_build_id(binary))
               ? g_steal_pointer(&binary)
               : NULL;
}

struct binary *moved_binary_load(struct symbol_run *run, struct binary_store *store,
                                 const char *recorded_id, const char *path)
{
    g_free(run->subject);
    run->subject = g_strdup(path);
    struct binary *binary = NULL;
    const GArray *entries = catalog_entries(run);
    for (guint i = 0; i < entries->len && !binary; i++) {
        const struct catalog_entry *entry = &g_array_index(entries, struct catalog_entry, i);
        if (entry->has_code && is_recorded_build_id(recorded_id, entry->build_id.hex))
            binary = load_if_recorded(store, open(entry->path, O_RDONLY | O_NONBLOCK | O_CLOEXEC),
                                      recorded_id, path);
    }
    struct build_id id = build_id_clean(recorded_id, SIZE_MAX);
    binary = binary ?: load_if_recorded(store, download_binary(run, &id), recorded_id, path);
    run_erase_progress(run);
    return binary;
}
