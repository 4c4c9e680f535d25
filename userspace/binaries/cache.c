#include "binaries/cache.h"

#include "base/text.h"
#include "binaries/cache_trim.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/uio.h>

#define DEFAULT_LIMIT_BYTES (4ULL << 30)
/* Listing the folder takes time, so it is trimmed once for each such part of the limit written. */
#define TRIMS_PER_LIMIT 16
/* Small entries count as this much, because their number is limited too. */
#define LEAST_ENTRY_BYTES (64 << 10)
#define TOUCH_AFTER_SECONDS 60
#define SECRET_NAME "secret"
#define BLOCK_VERSION 1

struct cache {
    int folder; /* -1 if it is unusable */
    uint64_t limit_bytes;
    struct cache_secret secret;
};

struct cache_draft {
    struct cache *cache;
    int fd;
    char name[CACHE_NAME_BYTES]; /* "" once it has no name to remove */
};

struct block_header {
    char magic[8];
    uint64_t version;
    XXH128_hash_t key;
    uint64_t size;
    uint64_t checksum;
    uint64_t reserved[2];
};
_Static_assert(sizeof(struct block_header) == 64, "aligns the block");

static void entry_name(char name[CACHE_NAME_BYTES], XXH128_hash_t key, const char *kind)
{
    snprintf(name, CACHE_NAME_BYTES, "%016" PRIx64 "%016" PRIx64 ".%s", key.high64, key.low64,
             kind);
}

static bool only_we_can_write(const struct stat *status)
{
    return status->st_uid == geteuid() && !(status->st_mode & (S_IWGRP | S_IWOTH));
}

static int open_entry(struct cache *cache, const char *name, struct stat *status)
{
    autofd int fd = openat(cache->folder, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0 || fstat(fd, status) != 0 || !S_ISREG(status->st_mode) || !only_we_can_write(status))
        return -1;
    if (status->st_mtime < time(NULL) - TOUCH_AFTER_SECONDS)
        futimens(fd, NULL);
    return g_steal_fd(&fd);
}

int cache_open_file(struct cache *cache, XXH128_hash_t key, const char *kind)
{
    char name[CACHE_NAME_BYTES];
    entry_name(name, key, kind);
    return open_entry(cache, name, &(struct stat){0});
}

int cache_open_folder(struct cache *cache, const char *name, uid_t owner)
{
    mkdirat(cache->folder, name, 0700);
    autofd int fd = openat(cache->folder, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    return fd >= 0 && fchown(fd, owner, (gid_t)-1) == 0 ? g_steal_fd(&fd) : -1;
}

static struct cache_draft *draft_on_disk(struct cache *cache)
{
    struct cache_draft *draft = g_new0(struct cache_draft, 1);
    XXH128_hash_t unique;
    arc4random_buf(&unique, sizeof(unique));
    /* O_TMPFILE would leave nothing after a crash, but overlayfs and NFS lack it. */
    entry_name(draft->name, unique, CACHE_DRAFT_KIND);
    draft->cache = cache;
    draft->fd = openat(cache ? cache->folder : -1, draft->name,
                       O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (draft->fd < 0)
        draft->name[0] = '\0';
    return draft;
}

struct cache_draft *cache_draft_new(struct cache *cache)
{
    struct cache_draft *draft = draft_on_disk(cache);
    if (draft->fd < 0)
        draft->fd = memfd_create("draft", MFD_CLOEXEC);
    return draft;
}

int cache_draft_fd(const struct cache_draft *draft)
{
    return draft->fd;
}

uint64_t cache_draft_room(const struct cache_draft *draft)
{
    struct statvfs disk;
    return draft->name[0] && fstatvfs(draft->fd, &disk) == 0 ? disk.f_bavail * disk.f_frsize / 2
                                                             : 0;
}

int cache_open_scratch(struct cache *cache, uint64_t size)
{
    autoptr(cache_draft) draft = draft_on_disk(cache);
    return cache_draft_room(draft) >= size ? g_steal_fd(&draft->fd) : -1;
}

void cache_draft_free(struct cache_draft *draft)
{
    if (draft->name[0])
        unlinkat(draft->cache->folder, draft->name, 0);
    fd_clear(&draft->fd);
    g_free(draft);
}

static void rename_draft(struct cache_draft *draft, XXH128_hash_t key, const char *kind)
{
    struct cache *cache = draft->cache;
    char name[CACHE_NAME_BYTES];
    entry_name(name, key, kind);
    struct stat status;
    if (fstat(draft->fd, &status) != 0 || renameat(cache->folder, draft->name, cache->folder, name))
        return;
    draft->name[0] = '\0';
    /* The agent opens the cache anew for every interval, so the count is the process's. */
    static _Atomic int64_t bytes_until_trim;
    if ((bytes_until_trim -= MAX(status.st_size, LEAST_ENTRY_BYTES)) < 0) {
        bytes_until_trim = (int64_t)(cache->limit_bytes / TRIMS_PER_LIMIT);
        cache_trim(cache->folder, cache->limit_bytes);
    }
}

void cache_draft_publish(struct cache_draft *draft, XXH128_hash_t key, const char *kind)
{
    if (draft->name[0])
        rename_draft(draft, key, kind);
}

static struct block_header header_for(XXH128_hash_t key, size_t size, uint64_t checksum)
{
    return (struct block_header){"unspool", BLOCK_VERSION, key, size, checksum, {0}};
}

static void unmap_block(void *mapping)
{
    munmap(mapping, sizeof(struct block_header) + ((struct block_header *)mapping)->size);
}

static GBytes *map_block(int fd, size_t file_size, XXH128_hash_t key)
{
    if (file_size < sizeof(struct block_header))
        return NULL;
    struct block_header *header =
        mmap(NULL, file_size, PROT_READ, MAP_PRIVATE | MAP_POPULATE, fd, 0);
    if (header == MAP_FAILED)
        return NULL;
    size_t size = file_size - sizeof(*header);
    struct block_header expected = header_for(key, size, XXH3_64bits(header + 1, size));
    if (memcmp(header, &expected, sizeof(expected)) == 0)
        return g_bytes_new_with_free_func(header + 1, header->size, unmap_block, header);
    munmap(header, file_size);
    return NULL;
}

void cache_release_pages(GBytes *block)
{
    madvise((struct block_header *)g_bytes_get_data(block, NULL) - 1,
            sizeof(struct block_header) + g_bytes_get_size(block), MADV_DONTNEED);
}

static GBytes *load_block(struct cache *cache, const char *name, XXH128_hash_t key)
{
    struct stat status = {0};
    autofd int fd = open_entry(cache, name, &status);
    GBytes *block = fd >= 0 ? map_block(fd, (size_t)status.st_size, key) : NULL;
    if (!block && status.st_mode != 0)
        unlinkat(cache->folder, name, 0);
    return block;
}

GBytes *cache_load(struct cache *cache, XXH128_hash_t key, const char *kind)
{
    char name[CACHE_NAME_BYTES];
    entry_name(name, key, kind);
    return load_block(cache, name, key);
}

/* No sync is needed: after a power cut, the checksum tells. */
static bool write_block(int fd, XXH128_hash_t key, const void *data, size_t size)
{
    struct block_header header = header_for(key, size, XXH3_64bits(data, size));
    struct iovec parts[] = {{&header, sizeof(header)}, {(void *)data, size}};
    return writev(fd, parts, 2) == (ssize_t)(sizeof(header) + size);
}

/* What was just written needs no check, so it is not read until it is used. */
static GBytes *publish_block(struct cache_draft *draft, XXH128_hash_t key, const char *kind,
                             size_t size)
{
    rename_draft(draft, key, kind);
    struct block_header *header =
        mmap(NULL, sizeof(*header) + size, PROT_READ, MAP_PRIVATE, draft->fd, 0);
    return header == MAP_FAILED ? NULL
                                : g_bytes_new_with_free_func(header + 1, size, unmap_block, header);
}

GBytes *cache_save(struct cache *cache, XXH128_hash_t key, const char *kind, GBytes *bytes)
{
    size_t size;
    const void *data = g_bytes_get_data(bytes, &size);
    autoptr(cache_draft) draft = draft_on_disk(cache);
    return write_block(draft->fd, key, data, size) ? publish_block(draft, key, kind, size) : NULL;
}

struct cache_writer {
    struct cache_draft *draft;
    XXH3_state_t *checksum;
    size_t size;
    bool failed;
};

struct cache_writer *cache_writer_new(struct cache *cache)
{
    autoptr(cache_writer) writer = g_new(struct cache_writer, 1);
    *writer = (struct cache_writer){draft_on_disk(cache), .checksum = XXH3_createState()};
    bool is_ready = writer->draft->fd >= 0 && XXH3_64bits_reset(writer->checksum) == XXH_OK;
    return is_ready ? g_steal_pointer(&writer) : NULL;
}

void cache_writer_add(const void *bytes, size_t size, void *context)
{
    struct cache_writer *writer = context;
    off_t offset = (off_t)(sizeof(struct block_header) + writer->size);
    writer->failed =
        writer->failed || pwrite(writer->draft->fd, bytes, size, offset) != (ssize_t)size;
    XXH3_64bits_update(writer->checksum, bytes, size);
    writer->size += size;
}

GBytes *cache_writer_save(struct cache_writer *writer, XXH128_hash_t key, const char *kind)
{
    struct block_header header =
        header_for(key, writer->size, XXH3_64bits_digest(writer->checksum));
    if (writer->failed || pwrite(writer->draft->fd, &header, sizeof(header), 0) != sizeof(header))
        return NULL;
    return publish_block(writer->draft, key, kind, writer->size);
}

void cache_writer_free(struct cache_writer *writer)
{
    cache_draft_free(writer->draft);
    XXH3_freeState(writer->checksum);
    g_free(writer);
}

static bool load_secret(struct cache *cache)
{
    g_autoptr(GBytes) saved = load_block(cache, SECRET_NAME, (XXH128_hash_t){0});
    if (!saved || g_bytes_get_size(saved) != sizeof(cache->secret))
        return false;
    memcpy(&cache->secret, g_bytes_get_data(saved, NULL), sizeof(cache->secret));
    return true;
}

/* Of instances that start together, the first to link its secret gives it to the rest. */
static void make_secret(struct cache *cache)
{
    arc4random_buf(&cache->secret, sizeof(cache->secret));
    autoptr(cache_draft) draft = draft_on_disk(cache);
    if (write_block(draft->fd, (XXH128_hash_t){0}, &cache->secret, sizeof(cache->secret)) &&
        linkat(cache->folder, draft->name, cache->folder, SECRET_NAME, 0) != 0)
        load_secret(cache);
}

static int open_folder(const char *path)
{
    static atomic_flag warned = ATOMIC_FLAG_INIT;
    g_mkdir_with_parents(path, 0700);
    autofd int folder = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    const char *fault = "another user could write to it";
    struct stat status;
    if (folder < 0 || fstat(folder, &status) != 0)
        fault = "it cannot be made or opened";
    else if (only_we_can_write(&status))
        return g_steal_fd(&folder);
    if (!atomic_flag_test_and_set(&warned))
        notice("not using the cache %s: %s", path, fault);
    return -1;
}

struct cache *cache_open(const char *folder)
{
    g_autofree char *usual =
        g_build_filename(geteuid() == 0 ? "/var/cache" : g_get_user_cache_dir(), "unspool", NULL);
    struct cache *cache = g_new0(struct cache, 1);
    cache->folder = open_folder(folder ?: usual);
    cache->limit_bytes = DEFAULT_LIMIT_BYTES;

    const char *limit = getenv("UNSPOOL_CACHE_SIZE");
    g_autoptr(GError) error = NULL;
    if (limit && !text_parse_size(limit, &cache->limit_bytes, &error))
        notice("ignoring UNSPOOL_CACHE_SIZE: %s", error->message);
    if (!load_secret(cache))
        make_secret(cache);
    return cache;
}

void cache_close(struct cache *cache)
{
    fd_clear(&cache->folder);
    g_free(cache);
}

const struct cache_secret *cache_secret(const struct cache *cache)
{
    return &cache->secret;
}
