#include "binaries/parser.h"

#include "binaries/saved_names.h"
#include "binaries/snapshot.h"
#include "tables/runtimes/runtime.h"
#include "tables/table.h"

#include <elfutils/libdwelf.h>
#include <gelf.h>
#include <malloc.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>

#define MAX_PRODUCT_BYTES (1 << 30)
/* Names are sent in messages of this size, and then one that is shorter. */
#define PIECE_BYTES (120 << 10)
/* The C runtime's start files bring this much CFI even to a program built without any. */
#define STARTUP_CFI_BYTES 512

static const struct worker_limits limits = {
    .memory_bytes = 2ULL << 30, .reply_seconds = 20, .allows_for_load = true};

/* The rest runs in the worker, up to receive_identity(). */

struct input {
    int fd;
    Elf *elf;
    size_t size;
};

struct order {
    struct cache_secret secret;
    bool may_outline;
};

struct job {
    struct order order;
    struct input file;
    struct input debug;
    struct identity identity;
    bool frozen;
};

static bool input_open(struct input *input, GError **error)
{
    struct stat status;
    if (fstat(input->fd, &status) != 0)
        return fail_errno(error, "cannot examine the file");
    input->size = S_ISREG(status.st_mode) ? (size_t)status.st_size : 0;
    /* The kernel puts every uprobe's breakpoint into a private mapping, such as libelf makes. */
    char *bytes = input->size ? mmap(NULL, input->size, PROT_READ, MAP_SHARED, input->fd, 0) : NULL;
    if (bytes == MAP_FAILED)
        return fail_errno(error, "cannot map the file");
    input->elf = elf_memory(bytes, input->size);
    GElf_Ehdr header;
    if (gelf_getehdr(input->elf, &header) && (header.e_type == ET_EXEC || header.e_type == ET_DYN))
        return true;
    error_set(error, UNSPOOL_ERROR_NOT_ELF, "not an ELF program or shared library");
    return false;
}

static void input_release(struct input *input, bool is_frozen)
{
    void *bytes = elf_rawfile(input->elf, NULL);
    elf_end(input->elf);
    if (bytes && !is_frozen)
        munmap(bytes, input->size);
}

static bool input_freeze(struct input *input, GError **error)
{
    if (!input->elf)
        return true;
    char *bytes = snapshot_map(input->fd, input->size, error);
    input->elf = bytes ? elf_memory(bytes, input->size) : NULL;
    return bytes && (input->elf || fail(error, "the file changed while it was read"));
}

static uint32_t read_build_id(Elf *elf, uint8_t build_id[MAX_BUILD_ID_BYTES])
{
    const void *bytes;
    ssize_t size = dwelf_elf_gnu_build_id(elf, &bytes);
    if (size <= 0 || size > MAX_BUILD_ID_BYTES)
        return 0;
    memcpy(build_id, bytes, (size_t)size);
    return (uint32_t)size;
}

static bool lacks_cfi(Elf *elf)
{
    size_t names;
    if (elf_getshdrstrndx(elf, &names) != 0)
        return true;
    uint64_t code_bytes = 0;
    uint64_t cfi_bytes = 0;
    GElf_Shdr header;
    for (Elf_Scn *section = NULL; gelf_getshdr(section = elf_nextscn(elf, section), &header);) {
        const char *name = elf_strptr(elf, names, header.sh_name) ?: "";
        if (header.sh_flags & SHF_EXECINSTR)
            code_bytes += header.sh_size;
        if (g_str_equal(name, ".eh_frame") || g_str_equal(name, ".debug_frame"))
            cfi_bytes += header.sh_size;
    }
    /* Compilers write a byte of CFI for every 5 to 30 bytes of code. */
    return cfi_bytes < STARTUP_CFI_BYTES + code_bytes / 100;
}

/* Sets the key of @product, and what else comes of digesting it. */
static void digest_product(const struct job *job, enum product product, struct identity *identity)
{
    XXH3_state_t *digest = XXH3_createState();
    XXH3_128bits_reset_withSecret(digest, &job->order.secret, sizeof(job->order.secret));
    if (product == PRODUCT_TABLE) {
        identity->build_id_size = read_build_id(job->file.elf, identity->build_id);
        XXH3_128bits_update(digest, identity->build_id, sizeof(identity->build_id));
        table_digest(job->file.elf, job->debug.elf, digest);
        identity->table_key = XXH3_128bits_digest(digest);
    } else {
        identity->has_dwarf = saved_names_digest(job->file.elf, digest) & NAMES_HAS_DWARF;
        identity->names_key = XXH3_128bits_digest(digest);
    }
    XXH3_freeState(digest);
}

static struct identity identify(const struct job *job)
{
    struct identity identity = {.file_size = job->file.size, .lacks_cfi = lacks_cfi(job->file.elf)};
    identity.build_id_size = read_build_id(job->file.elf, identity.build_id);
    runtime_describe(job->file.elf, &identity.runtime);
    context_places_find(job->file.elf, &identity.context);
    identity.is_outline =
        job->order.may_outline && !job->debug.elf && table_can_be_outlined(job->file.elf);
    if (identity.is_outline)
        return identity;

    digest_product(job, PRODUCT_TABLE, &identity);
    /* What has been read need not stay mapped beside what is read next. */
    if (job->file.size >= LARGE_BINARY_BYTES && !job->frozen)
        madvise(elf_rawfile(job->file.elf, NULL), job->file.size, MADV_DONTNEED);
    digest_product(job, PRODUCT_NAMES, &identity);
    return identity;
}

static bool send_identity(struct job *job, struct channel *parent, GError **error)
{
    job->identity = identify(job);
    return channel_send(parent, &job->identity, sizeof(job->identity), -1, error);
}

static void use_debug_file(struct job *job, int fd)
{
    uint8_t build_id[MAX_BUILD_ID_BYTES] = {0};
    struct input debug = {.fd = fd};
    if (input_open(&debug, NULL) && read_build_id(debug.elf, build_id) &&
        memcmp(build_id, job->identity.build_id, sizeof(build_id)) == 0)
        job->debug = debug;
}

/* A large file gets a new snapshot for each product, so that their inputs do not add up. */
static bool freeze(struct job *job, enum product product, GError **error)
{
    if (!job->frozen || job->file.size >= LARGE_BINARY_BYTES) {
        input_release(&job->file, job->frozen);
        input_release(&job->debug, job->frozen);
        snapshot_unmap_all();
        if (job->frozen)
            malloc_trim(0);
        job->frozen = true;
        if (!input_freeze(&job->file, error) || !input_freeze(&job->debug, error))
            return false;
    }
    struct identity now = job->identity;
    digest_product(job, product, &now);
    return memcmp(&now, &job->identity, sizeof(now)) == 0 ||
           fail(error, "the file changed while it was read");
}

struct piece {
    struct channel *parent;
    GError **error;
    bool failed;
    size_t size;
    char bytes[PIECE_BYTES];
};

static bool send_piece(struct piece *piece)
{
    piece->failed =
        piece->failed || !channel_send(piece->parent, piece->bytes, piece->size, -1, piece->error);
    piece->size = 0;
    return !piece->failed;
}

static void add_to_piece(const void *bytes, size_t size, void *context)
{
    struct piece *piece = context;
    for (size_t done = 0, step; done < size; done += step) {
        step = MIN(size - done, PIECE_BYTES - piece->size);
        memcpy(piece->bytes + piece->size, (const char *)bytes + done, step);
        if ((piece->size += step) == PIECE_BYTES)
            send_piece(piece);
    }
}

static bool send_names(Elf *elf, struct channel *parent, GError **error)
{
    g_autofree struct piece *piece = g_new(struct piece, 1);
    piece->parent = parent;
    piece->error = error;
    piece->failed = false;
    piece->size = 0;
    return saved_names_write(elf, add_to_piece, piece, error) && send_piece(piece);
}

/* Takes @bytes, which are NULL after an error. */
static bool send_built(struct channel *parent, GBytes *built, GError **error)
{
    g_autoptr(GBytes) bytes = built;
    return bytes &&
           channel_send(parent, g_bytes_get_data(bytes, NULL), g_bytes_get_size(bytes), -1, error);
}

static bool send_product(struct job *job, enum product product, struct channel *parent,
                         GError **error)
{
    /* An outline serves only this file, so rewriting that could spoil no other's. */
    if (job->identity.is_outline)
        return send_built(parent, table_outline(job->file.elf, error), error);
    if (!freeze(job, product, error))
        return false;
    return product == PRODUCT_TABLE
               ? send_built(parent, table_build(job->file.elf, job->debug.elf, error), error)
               : send_names(job->file.elf, parent, error);
}

static bool receive_exactly(struct channel *channel, void *data, size_t size, int *fd,
                            GError **error)
{
    g_autoptr(GBytes) message = channel_receive(channel, size, fd, error);
    if (!message)
        return false;
    if (g_bytes_get_size(message) != size)
        return fail(error, "the worker's answer is malformed");
    memcpy(data, g_bytes_get_data(message, NULL), size);
    return true;
}

static bool parser_main(struct channel *parent, GError **error)
{
    elf_version(EV_CURRENT);
    struct job job = {0};
    bool going = receive_exactly(parent, &job.order, sizeof(job.order), &job.file.fd, error) &&
                 input_open(&job.file, error) && send_identity(&job, parent, error);

    enum product product;
    int debug_fd;
    while (going && receive_exactly(parent, &product, sizeof(product), &debug_fd, NULL)) {
        if (debug_fd >= 0)
            use_debug_file(&job, debug_fd);
        going = debug_fd >= 0 ? send_identity(&job, parent, error)
                              : send_product(&job, product, parent, error);
    }
    return going;
}

static bool extender_main(struct channel *parent, GError **error)
{
    elf_version(EV_CURRENT);
    struct input file = {.fd = -1};
    g_autoptr(GBytes) old = channel_receive(parent, MAX_PRODUCT_BYTES, &file.fd, error);
    g_autoptr(GBytes) offsets =
        old ? channel_receive(parent, MAX_PRODUCT_BYTES, NULL, error) : NULL;
    if (!offsets || !input_open(&file, error))
        return false;
    return send_built(parent,
                      table_extend(g_bytes_get_data(old, NULL), file.elf,
                                   g_bytes_get_data(offsets, NULL),
                                   g_bytes_get_size(offsets) / sizeof(uint32_t), error),
                      error);
}

static bool namer_main(struct channel *parent, GError **error)
{
    elf_version(EV_CURRENT);
    struct input file = {.fd = -1};
    g_autoptr(GBytes) wanted = channel_receive(parent, MAX_PRODUCT_BYTES, &file.fd, error);
    return wanted && input_open(&file, error) &&
           send_built(parent,
                      saved_names_build_near(file.elf, g_bytes_get_data(wanted, NULL),
                                             g_bytes_get_size(wanted) / sizeof(uint64_t), error),
                      error);
}

static bool receive_identity(struct channel *parser, struct identity *identity, GError **error)
{
    return receive_exactly(parser, identity, sizeof(*identity), NULL, error) &&
           (identity->build_id_size <= MAX_BUILD_ID_BYTES ||
            fail(error, "the worker's answer is malformed"));
}

struct channel *parser_start(int fd, const struct cache_secret *secret, bool may_outline,
                             struct identity *identity, GError **error)
{
    struct order order = {*secret, may_outline};
    autoptr(channel) parser = worker_start(parser_main, &limits, error);
    if (!parser || !channel_send(parser, &order, sizeof(order), fd, error) ||
        !receive_identity(parser, identity, error))
        return NULL;
    return g_steal_pointer(&parser);
}

bool parser_add_debug_file(struct channel *parser, int fd, struct identity *identity,
                           GError **error)
{
    return channel_send(parser, &(enum product){PRODUCT_TABLE}, sizeof(enum product), fd, error) &&
           receive_identity(parser, identity, error);
}

bool parser_stream_names(struct channel *parser, byte_sink sink, void *context, GError **error)
{
    if (!channel_send(parser, &(enum product){PRODUCT_NAMES}, sizeof(enum product), -1, error))
        return false;
    /* Each piece has its own deadline too. This one leaves room for a loaded machine. */
    int64_t end_us = g_get_monotonic_time() + 15 * G_TIME_SPAN_MINUTE;
    for (size_t total = 0; total < MAX_PRODUCT_BYTES && g_get_monotonic_time() < end_us;
         total += PIECE_BYTES) {
        g_autoptr(GBytes) piece = channel_receive(parser, PIECE_BYTES, NULL, error);
        if (!piece)
            return false;
        sink(g_bytes_get_data(piece, NULL), g_bytes_get_size(piece), context);
        if (g_bytes_get_size(piece) < PIECE_BYTES)
            return true;
    }
    return fail(error, "the worker's answer does not end");
}

GBytes *parser_build(struct channel *parser, enum product product, GError **error)
{
    if (product == PRODUCT_NAMES) {
        g_autoptr(GByteArray) names = g_byte_array_new();
        return parser_stream_names(parser, append_to_array, names, error)
                   ? g_byte_array_free_to_bytes(g_steal_pointer(&names))
                   : NULL;
    }
    if (!channel_send(parser, &product, sizeof(product), -1, error))
        return NULL;
    return channel_receive(parser, MAX_PRODUCT_BYTES, NULL, error);
}

GBytes *parser_extend(int fd, GBytes *table, const GArray *file_offsets, GError **error)
{
    autoptr(channel) worker = worker_start(extender_main, &limits, error);
    if (!worker ||
        !channel_send(worker, g_bytes_get_data(table, NULL), g_bytes_get_size(table), fd, error) ||
        !channel_send(worker, file_offsets->data, file_offsets->len * sizeof(uint32_t), -1, error))
        return NULL;
    return channel_receive(worker, MAX_PRODUCT_BYTES, NULL, error);
}

GBytes *parser_names_near(int fd, const GArray *elf_vaddrs, GError **error)
{
    autoptr(channel) worker = worker_start(namer_main, &limits, error);
    if (!worker ||
        !channel_send(worker, elf_vaddrs->data, elf_vaddrs->len * sizeof(uint64_t), fd, error))
        return NULL;
    return channel_receive(worker, MAX_PRODUCT_BYTES, NULL, error);
}
