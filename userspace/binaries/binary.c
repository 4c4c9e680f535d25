#include "binaries/binary.h"

#include "binaries/binary_fields.h"
#include "binaries/guarded.h"
#include "binaries/identity_cache.h"
#include "binaries/known_paths.h"
#include "binaries/mounts.h"

#include <elf.h>
#include <fcntl.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>

/* Most of a larger file is DWARF, so copying it would take longer than parsing the rest. */
#define MAX_COPY_BYTES (512 << 20)

static int open_debug_file(const struct identity *identity, const struct sighting *seen)
{
    if (!identity->lacks_cfi || identity->build_id_size == 0)
        return -1;
    g_autofree char *build_id = identity_build_id(identity);
    g_autofree char *path =
        g_strdup_printf("/usr/lib/debug/.build-id/%.2s/%s.debug", build_id, build_id + 2);
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    return fd >= 0 ? fd : locate_beside(seen, path);
}

/* Where a file is, which with its owner says who could have written it. */
enum home {
    HOME_HOST,
    HOME_CONTAINER,
    HOME_BOTH, /* seen in another mount namespace, as a sandboxed service sees the host's files */
};

struct provenance {
    struct file_stamp stamp;
    enum home home;
};

static struct provenance provenance_of(int fd, const struct sighting *seen)
{
    struct file_stamp stamp = file_stamp(fd);
    if (sighting_is_ours(seen))
        return (struct provenance){stamp, HOME_HOST};
    autofd int ours = guarded_glance(seen->path);
    struct file_stamp our_stamp = file_stamp(ours);
    bool same = memcmp(&stamp, &our_stamp, sizeof(stamp)) == 0;
    return (struct provenance){stamp, same ? HOME_BOTH : HOME_CONTAINER};
}

/*
 * Any copy may later supply the DWARF or the debug file for all, and DWARF is too large to digest.
 * So copies must be the host's and have one owner. A container's root is not the host's, nor
 * another container's, so a file that a container runs stands alone. So does one that has no build
 * ID to vouch for its DWARF, or that was not digested.
 */
static void set_origin(struct identity *identity, const struct provenance *from)
{
    bool alone = from->home != HOME_HOST || identity->is_outline ||
                 (identity->has_dwarf && identity->build_id_size == 0);
    identity->origin = alone ? from->stamp : (struct file_stamp){.owner = from->stamp.owner};
    identity->in_container = from->home == HOME_CONTAINER;
}

static struct binary *load_cached(struct binary_store *store, struct identity_cache_key key,
                                  const struct provenance *from, const struct sighting *seen,
                                  const char *path)
{
    struct identity identity;
    if (!identity_cache_find(store_cache(store), key, &identity))
        return NULL;
    guardedfd int debug_fd = open_debug_file(&identity, seen);
    set_origin(&identity, from);
    return debug_fd < 0 ? store_get(store, &identity, NULL, path, NULL) : NULL;
}

static struct binary *parse(struct binary_store *store, int fd, struct identity_cache_key key,
                            const struct provenance *from, const struct sighting *seen,
                            const char *path, bool may_outline, GError **error)
{
    struct identity identity;
    autoptr(channel) parser =
        parser_start(fd, cache_secret(store_cache(store)), may_outline, &identity, error);
    if (!parser)
        return NULL;
    if (!identity.is_outline)
        identity_cache_save(store_cache(store), key, &identity);
    guardedfd int debug_fd = open_debug_file(&identity, seen);
    if (debug_fd >= 0 && !parser_add_debug_file(parser, debug_fd, &identity, error))
        return NULL;
    set_origin(&identity, from);
    if (identity.is_outline)
        identity.table_key = XXH3_128bits_withSeed(&from->stamp, sizeof(from->stamp),
                                                   XXH3_64bits(seen->path, strlen(seen->path)));
    return store_get(store, &identity, parser, path, error);
}

/* The file that is read. One that we found ourselves has a check, to pass once it has been read. */
struct source {
    int fd;
    file_accept accept;
    void *context;
    bool changed;
    bool may_outline;
};

static void finish_reading(struct source *source)
{
    source->changed |= source->accept && !source->accept(source->fd, source->context);
    source->accept = NULL;
    guarded_close(&source->fd);
}

/* Lets go of a disk's mount before the parser starts. */
static int fd_to_parse(struct binary_store *store, struct source *source, uint64_t size,
                       uint32_t pid)
{
    if (!source->accept || size > MAX_COPY_BYTES || mount_is_system_disk(source->fd) ||
        mount_is_root_of(source->fd, pid))
        return source->fd;
    int copy = guarded_copy_off_disk(source->fd, size > GUARDED_COPY_MEMORY_BYTES
                                                     ? cache_open_scratch(store_cache(store), size)
                                                     : -1);
    if (copy >= 0) {
        finish_reading(source);
        source->fd = copy;
    }
    return source->fd;
}

static struct binary *load(struct binary_store *store, struct source *source,
                           const struct sighting *seen, const char *path, GError **error)
{
    struct provenance from = provenance_of(source->fd, seen);
    struct identity_cache_key key = identity_cache_key(store_cache(store), source->fd);
    struct binary *binary =
        load_cached(store, key, &from, seen, path)
            ?: parse(store, fd_to_parse(store, source, from.stamp.size, seen->pid), key, &from,
                     seen, path, source->may_outline, error);
    if (binary)
        known_paths_add(binary->known_paths, seen, &from.stamp);
    return binary;
}

static struct binary *load_open(struct binary_store *store, struct source *source, const char *path,
                                GError **error)
{
    g_autofree char *link = g_strdup_printf("/proc/self/fd/%d", source->fd);
    g_autofree char *real_path = g_file_read_link(link, NULL);
    struct sighting seen = {.path = real_path ?: path, .device_path = ""};
    struct binary *binary = load(store, source, &seen, path, error);
    if (!binary)
        g_prefix_error(error, "%s: ", path);
    return binary;
}

struct binary *binary_load_fd(struct binary_store *store, int fd, const char *path, GError **error)
{
    return load_open(store, &(struct source){.fd = fd}, path, error);
}

struct binary *binary_outline_fd(struct binary_store *store, int fd, const char *path,
                                 GError **error)
{
    return load_open(store, &(struct source){.fd = fd, .may_outline = true}, path, error);
}

static int copy_to_memfd(const void *data, size_t size, GError **error)
{
    autofd int fd = memfd_create("unspool", MFD_CLOEXEC);
    if (fd >= 0 && write(fd, data, size) == (ssize_t)size)
        return g_steal_fd(&fd);
    error_set_errno(error, "cannot make a file in memory");
    return -1;
}

struct binary *binary_load_vdso(struct binary_store *store, GError **error)
{
    const Elf64_Ehdr *header = (const Elf64_Ehdr *)getauxval(AT_SYSINFO_EHDR);
    if (!header) {
        error_set(error, UNSPOOL_ERROR_GONE, "this kernel maps no vDSO");
        return NULL;
    }
    /* The section headers come last. */
    autofd int fd =
        copy_to_memfd(header, header->e_shoff + header->e_shnum * sizeof(Elf64_Shdr), error);
    struct binary *binary = fd < 0 ? NULL : binary_load_fd(store, fd, VDSO_PATH, error);
    if (binary)
        binary->vdso = (const char *)header;
    return binary;
}

static void explain_missing(GError **error)
{
    if (errno == ETIMEDOUT)
        error_set(error, UNSPOOL_ERROR_FAILED, "its file system does not answer");
    else
        error_set(error, UNSPOOL_ERROR_GONE, "%s",
                  errno == EACCES ? "no permission to read it" : "it was removed or replaced");
}

static struct binary *find_and_load(struct binary_store *store, const struct sighting *seen,
                                    file_accept accept, void *context, GError **error)
{
    struct source source = {locate_file(seen, accept, context), accept, .context = context};
    if (source.fd < 0) {
        explain_missing(error);
        return NULL;
    }
    autoptr(binary) binary = load(store, &source, seen, seen->path, error);
    finish_reading(&source);
    if (!source.changed)
        return g_steal_pointer(&binary);
    g_clear_error(error);
    error_set(error, UNSPOOL_ERROR_GONE, "it changed while it was read");
    return NULL;
}

struct binary *binary_load_seen(struct binary_store *store, const struct sighting *seen,
                                file_accept accept, void *context, GError **error)
{
    struct binary *binary = find_and_load(store, seen, accept, context, error);
    if (!binary)
        g_prefix_error(error, "%s: ", seen->path);
    return binary;
}

const char *binary_path(const struct binary *binary)
{
    return binary->path;
}

const char *binary_build_id(const struct binary *binary)
{
    return binary->build_id;
}

uid_t binary_owner(const struct binary *binary)
{
    return (uid_t)binary->identity.origin.owner;
}

const struct table *binary_table(const struct binary *binary)
{
    return binary->table->table;
}

const struct runtime_descriptor *binary_runtime(const struct binary *binary)
{
    const struct runtime_descriptor *runtime = &binary->identity.runtime;
    return runtime->kind != RUNTIME_NONE && runtime->kind <= RUNTIME_OTHER ? runtime : NULL;
}

const struct context_places *binary_context(const struct binary *binary)
{
    const struct context_places *places = &binary->identity.context;
    return context_places_are_empty(places) ? NULL : places;
}

static void release_pages(const struct block *block)
{
    if (block->mapped)
        cache_release_pages(block->bytes);
}

void binary_release_pages(const struct binary *binary)
{
    release_pages(&binary->table->block);
    release_pages(&binary->names);
}

GBytes *binary_names(const struct binary *binary)
{
    return binary->names.bytes;
}

int binary_open_names(const struct binary *binary, GError **error)
{
    GBytes *names = binary->names.bytes;
    if (!names) {
        error_set(error, UNSPOOL_ERROR_FAILED, "its symbol table could not be read");
        return -1;
    }
    /* A copy, because the cache may have dropped the entry that is mapped here. */
    int fd = copy_to_memfd(g_bytes_get_data(names, NULL), g_bytes_get_size(names), error);
    release_pages(&binary->names);
    return fd;
}

int binary_open_file(struct binary *binary)
{
    return known_paths_open_file(binary->known_paths);
}

int binary_open_beside(struct binary *binary, const char *path)
{
    return known_paths_open_beside(binary->known_paths, path);
}
