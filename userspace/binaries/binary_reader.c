#include "binaries/binary_reader.h"

#include "binaries/binary_fields.h"
#include "binaries/guarded.h"

#include <string.h>
#include <sys/uio.h>

#define DEADLINE_SECONDS 2

struct binary_reader {
    struct binary *binary;
    int fd;                 /* -1 if the file is gone */
    struct channel *worker; /* from the first read that needed one */
};

/* Is sent the file, and then answers each offset with its word, or with nothing. */
static bool serve_words(struct channel *parent, GError **error)
{
    int fd;
    g_bytes_unref(channel_receive(parent, 0, &fd, NULL));
    for (;;) {
        uint64_t word = 0;
        g_autoptr(GBytes) request = channel_receive(parent, sizeof(off_t), NULL, error);
        if (!request)
            return false;
        ssize_t size = pread(fd, &word, sizeof(word), *(off_t *)g_bytes_get_data(request, NULL));
        if (!channel_send(parent, &word, size > 0 ? sizeof(word) : 0, -1, error))
            return false;
    }
}

static bool start_worker(struct binary_reader *reader)
{
    static const struct worker_limits limits = {.reply_seconds = DEADLINE_SECONDS};
    reader->worker = worker_start(serve_words, &limits, NULL);
    return reader->worker && channel_send(reader->worker, "", 0, reader->fd, NULL);
}

static bool ask_worker(struct binary_reader *reader, off_t offset, uint64_t *word)
{
    if ((!reader->worker && !start_worker(reader)) ||
        !channel_send(reader->worker, &offset, sizeof(offset), -1, NULL))
        return false;
    g_autoptr(GBytes) answer = channel_receive(reader->worker, sizeof(*word), NULL, NULL);
    if (!answer)
        reader->binary->has_hung = true;
    if (!answer || g_bytes_get_size(answer) != sizeof(*word))
        return false;
    memcpy(word, g_bytes_get_data(answer, NULL), sizeof(*word));
    return true;
}

struct binary_reader *binary_reader_open(struct binary *binary)
{
    struct binary_reader *reader = g_new(struct binary_reader, 1);
    *reader = (struct binary_reader){binary_ref(binary), .fd = -1};
    if (!binary->vdso && !binary->has_hung && (reader->fd = binary_open_file(binary)) < 0 &&
        errno == ETIMEDOUT)
        binary->has_hung = true;
    return reader;
}

void binary_reader_close(struct binary_reader *reader)
{
    g_clear_pointer(&reader->worker, channel_close);
    guarded_close(&reader->fd);
    binary_unref(reader->binary);
    g_free(reader);
}

bool binary_reader_word(struct binary_reader *reader, uint64_t file_offset, uint64_t *word)
{
    const char *vdso = reader->binary->vdso;
    if (vdso && file_offset + sizeof(*word) <= reader->binary->identity.file_size) {
        memcpy(word, vdso + file_offset, sizeof(*word));
        return true;
    }
    if (reader->fd < 0 || reader->binary->has_hung)
        return false;
    /* A local disk answers from the page cache. FUSE and NFS refuse the flag. */
    struct iovec into = {word, sizeof(*word)};
    return preadv2(reader->fd, &into, 1, (off_t)file_offset, RWF_NOWAIT) == sizeof(*word) ||
           ask_worker(reader, (off_t)file_offset, word);
}
