#include "binaries/identity_cache.h"

#include "base/self.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#define KIND "identity"
#define SETTLED_SECONDS 2
#define WANTED (STATX_INO | STATX_SIZE | STATX_MTIME | STATX_CTIME | STATX_BTIME)

struct inode_facts {
    uint64_t device_major, device_minor, number, size;
    struct statx_timestamp born, changed, modified;
};

static struct inode_facts facts_of(const struct statx *status)
{
    return (struct inode_facts){status->stx_dev_major, status->stx_dev_minor, status->stx_ino,
                                status->stx_size,      status->stx_btime,     status->stx_ctime,
                                status->stx_mtime};
}

struct identity_cache_key identity_cache_key(const struct cache *cache, int fd)
{
    const struct self *self = self_facts();
    struct statx file;
    /* Images have made-up times: no birth, or whole seconds. FUSE and NFS have no disk. */
    if (statx(fd, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, WANTED, &file) != 0 ||
        (file.stx_mask & WANTED) != WANTED || file.stx_dev_major == 0 ||
        file.stx_ctime.tv_nsec == 0 || file.stx_ctime.tv_sec > time(NULL) - SETTLED_SECONDS ||
        self->build_id_size == 0)
        return (struct identity_cache_key){0};
    struct {
        struct inode_facts file;
        XXH128_hash_t program;
    } facts = {facts_of(&file), XXH3_128bits(self->build_id, self->build_id_size)};
    return (struct identity_cache_key){true, XXH3_128bits_withSecret(&facts, sizeof(facts),
                                                                     cache_secret(cache),
                                                                     sizeof(struct cache_secret))};
}

bool identity_cache_find(struct cache *cache, struct identity_cache_key key,
                         struct identity *identity)
{
    g_autoptr(GBytes) saved = key.valid ? cache_load(cache, key.digest, KIND) : NULL;
    if (!saved || g_bytes_get_size(saved) != sizeof(*identity))
        return false;
    memcpy(identity, g_bytes_get_data(saved, NULL), sizeof(*identity));
    return identity->build_id_size <= MAX_BUILD_ID_BYTES;
}

void identity_cache_save(struct cache *cache, struct identity_cache_key key,
                         const struct identity *identity)
{
    g_autoptr(GBytes) bytes = g_bytes_new_static(identity, sizeof(*identity));
    g_bytes_unref(key.valid ? cache_save(cache, key.digest, KIND, bytes) : NULL);
}
