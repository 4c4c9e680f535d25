#include "import/unread_code.h"

#include "base/pool.h"
#include "binaries/growing_table.h"

#define MAX_READERS 4
/* For one worker, which takes up to a millisecond for each that has no CFI. */
#define MAX_OFFSETS 8192

struct request {
    struct binary_entry *code;
    GHashTable *seen;
    GArray *file_offsets; /* uint32_t */
};

struct unread_code {
    GHashTable *requests; /* by their entry */
    struct pool *readers;
    GAsyncQueue *answered;
};

static void free_request(void *data)
{
    struct request *request = data;
    g_hash_table_unref(request->seen);
    g_array_unref(request->file_offsets);
    g_free(request);
}

static void attempt_request(void *job, G_GNUC_UNUSED void *context)
{
    const struct request *request = job;
    binary_infer(request->code->binary, (uint32_t *)request->file_offsets->data,
                 request->file_offsets->len);
}

static void end_request(void *job, const GError *shortage, void *answered)
{
    struct request *request = job;
    if (shortage)
        binary_stop_inferring(request->code->binary);
    g_async_queue_push(answered, request);
}

struct unread_code *unread_code_new(void)
{
    struct unread_code *unread = g_new(struct unread_code, 1);
    unread->requests = g_hash_table_new_full(NULL, NULL, NULL, free_request);
    unread->answered = g_async_queue_new();
    unread->readers = pool_new("search", MIN(g_get_num_processors(), MAX_READERS),
                               (struct pool_work){attempt_request, end_request, unread->answered});
    return unread;
}

void unread_code_free(struct unread_code *unread)
{
    pool_free(unread->readers, NULL);
    g_async_queue_unref(unread->answered);
    g_hash_table_unref(unread->requests);
    g_free(unread);
}

void unread_code_want(struct unread_code *unread, struct binary_entry *code,
                      const uint32_t *file_offsets, size_t count)
{
    struct request *request = g_hash_table_lookup(unread->requests, code);
    if (!request) {
        request = g_new(struct request, 1);
        *request = (struct request){code, g_hash_table_new(NULL, NULL),
                                    g_array_new(false, false, sizeof(uint32_t))};
        g_hash_table_insert(unread->requests, code, request);
    }
    for (size_t i = 0; i < count && request->file_offsets->len < MAX_OFFSETS; i++)
        if (g_hash_table_add(request->seen, GUINT_TO_POINTER(file_offsets[i])))
            g_array_append_val(request->file_offsets, file_offsets[i]);
}

void unread_code_read(struct unread_code *unread)
{
    g_autoptr(GList) all = g_hash_table_get_values(unread->requests);
    for (const GList *link = all; link; link = link->next)
        pool_push(unread->readers, link->data);
    for (const GList *link = all; link; link = link->next) {
        const struct request *request = g_async_queue_pop(unread->answered);
        binary_entry_update_table(request->code);
    }
    g_hash_table_remove_all(unread->requests);
}
