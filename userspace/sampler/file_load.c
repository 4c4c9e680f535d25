#include "sampler/file_load.h"

#include "base/shortage.h"
#include "binaries/file_stamp.h"
#include "binaries/growing_table.h"

#include <string.h>

#define LONGEST_TURN_WAIT_US G_TIME_SPAN_SECOND

/* "c/b/a/" becomes "/a/b/c". */
static char *ordered_path(const char reported[REPORT_PATH_BYTES])
{
    char *path = g_strndup(reported, strnlen(reported, REPORT_PATH_BYTES - 1));
    if (!*path || *path == '/')
        return path;
    g_strreverse(path);
    for (char *name = path + 1, *end; name[-1]; name = end + 1) {
        end = strchrnul(name, '/');
        char separator = *end;
        *end = '\0';
        g_strreverse(name);
        *end = separator;
    }
    return path;
}

static struct sighting sighting_of(const struct file_report *report)
{
    return (struct sighting){
        .runtime_start = report->runtime_start,
        .runtime_end = report->runtime_end,
        .pid = report->pid,
        .parent_pid = report->parent_pid,
        .mount_namespace = report->mount_namespace,
        .device = report->key.device,
        .path = ordered_path(report->path),
        .device_path = ordered_path(report->device_path),
    };
}

struct file_load *file_load_new(struct program *program, const struct file_report *report)
{
    struct file_load *load = g_new(struct file_load, 1);
    *load = (struct file_load){program, report->key, .seen = sighting_of(report)};
    return load;
}

struct file_load *file_load_new_inference(const struct file_key *key, struct binary *binary,
                                          GArray *unread)
{
    struct file_load *load = g_new(struct file_load, 1);
    *load = (struct file_load){.key = *key, .result.binary = binary_ref(binary), .unread = unread};
    return load;
}

void file_load_free(struct file_load *load)
{
    load_result_clear(&load->result);
    g_clear_pointer(&load->unread, g_array_unref);
    g_free((char *)load->seen.path);
    g_free((char *)load->seen.device_path);
    g_free(load);
}

/* The inode's address changes when the kernel evicts it, and its ctime when it is unlinked. */
static bool is_reported_file(int fd, void *context)
{
    const struct file_load *load = context;
    struct file_key key;
    if (!program_file_key(load->program, fd, &key))
        return false;
    key.inode_address = load->key.inode_address;
    if (file_stamp(fd).ctime_ns == 0)
        key.ctime_ns = load->key.ctime_ns;
    return memcmp(&key, &load->key, sizeof(key)) == 0;
}

/* To save memory, the agent reads large files one at a time, unless that one is slow. */
static struct {
    GMutex lock;
    GCond ended;
    unsigned under_way;
} turns;

static void begin_turn(void)
{
    int64_t end_us = g_get_monotonic_time() + LONGEST_TURN_WAIT_US;
    LOCK_SCOPE(&turns.lock);
    while (turns.under_way && g_cond_wait_until(&turns.ended, &turns.lock, end_us))
        continue;
    turns.under_way++;
}

static void end_turn(void)
{
    LOCK_SCOPE(&turns.lock);
    turns.under_way--;
    g_cond_signal(&turns.ended);
}

void file_load_attempt(struct file_load *load, struct binary_store *store)
{
    struct load_result *result = &load->result;
    if (load->unread) {
        binary_infer(result->binary, (uint32_t *)load->unread->data, load->unread->len);
        return;
    }
    load_result_clear(result);
    bool takes_turns = !load->program->limits.preloads && load->key.size >= LARGE_BINARY_BYTES;
    if (takes_turns)
        begin_turn();
    result->binary = binary_load_seen(store, &load->seen, is_reported_file, load, &result->error);
    if (takes_turns)
        end_turn();
    /* It may lack its names or its debug file. Only if memory is short will it stay that way. */
    if (shortage_met() && shortage_met() != SHORTAGE_MEMORY)
        g_clear_pointer(&result->binary, binary_unref);
}

void file_load_end(struct file_load *load, const GError *shortage)
{
    if (!load->unread)
        load_result_blame(&load->result, shortage);
    else if (shortage)
        binary_stop_inferring(load->result.binary);
}
