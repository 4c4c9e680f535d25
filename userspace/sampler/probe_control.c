#include "sampler/probe_control.h"

#include <bpf/bpf.h>
#include <sampler.skel.h>

bool probe_control_attach(struct program *program, GError **error)
{
    struct sampler_bpf *bpf = program->skeleton;
    return ATTACH(bpf, on_target_exit, error) && ATTACH(bpf, on_target_exec, error) &&
           ATTACH(bpf, on_target_fork, error) && ATTACH(bpf, on_target_move, error) &&
           ATTACH(bpf, list_targets, error) && ATTACH(bpf, find_outsiders, error);
}

struct probe_state *probe_control_state(struct program *program)
{
    return &program->skeleton->bss->probing;
}

int probe_control_notices_fd(struct program *program)
{
    return bpf_map__fd(program->skeleton->maps.target_notices);
}

/* The PIDs that an iterator writes. */
static GArray *iterate(struct bpf_link *link, GError **error)
{
    g_autoptr(GArray) pids = g_array_new(false, false, sizeof(pid_t));
    autofd int fd = bpf_iter_create(bpf_link__fd(link));
    pid_t some[256];
    for (ssize_t size; (size = read(fd, some, sizeof(some))) != 0;) {
        if (size < 0 && errno != EAGAIN && errno != EINTR) {
            error_set_errno(error, "cannot list the running tasks");
            return NULL;
        }
        g_array_append_vals(pids, some, (guint)MAX(size, 0) / sizeof(*some));
    }
    return g_steal_pointer(&pids);
}

GArray *probe_control_list_targets(struct program *program, GError **error)
{
    return iterate(program->skeleton->links.list_targets, error);
}

bool probe_control_find_outsiders(struct program *program, int fd)
{
    struct probe_state *state = probe_control_state(program);
    struct file_key key;
    if (!program_file_key(program, fd, &key))
        return true;
    state->sought_inode = key.inode_address;
    state->has_outsiders = false;
    g_autoptr(GArray) finished = iterate(program->skeleton->links.find_outsiders, NULL);
    return !finished || state->has_outsiders;
}

void probe_control_drop_blocks(struct program *program, bool (*is_running)(uint64_t pid, void *),
                               void *context)
{
    int map = bpf_map__fd(program->skeleton->maps.live_blocks);
    g_autofree struct heap_block *blocks = g_new(struct heap_block, HEAP_LIVE_CAPACITY);
    g_autofree uint64_t *ids = g_new(uint64_t, HEAP_LIVE_CAPACITY);
    uint32_t count = HEAP_LIVE_CAPACITY, position;
    if (bpf_map_lookup_batch(map, NULL, &position, blocks, ids, &count, NULL) && errno != ENOENT)
        return;
    for (uint32_t i = 0; i < count; i++)
        if (!is_running(blocks[i].space.pid, context) && bpf_map_delete_elem(map, &blocks[i]) == 0)
            __atomic_fetch_sub(&probe_control_state(program)->live_count, 1, __ATOMIC_RELAXED);
}
