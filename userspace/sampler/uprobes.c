#include "sampler/uprobes.h"

#include "base/thread.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <stdlib.h>
#include <sys/syscall.h>

#define CLOSER_THREADS 4
#define MULTI_RETURN_FLAG 1
#define PERF_SEMAPHORE_SHIFT 32

/* The part of union bpf_attr that Debian 12's headers lack. */
struct multi_attr {
    uint32_t program_fd, target_fd, attach_type, link_flags;
    const char *path;
    const uint64_t *offsets, *semaphore_offsets, *cookies;
    uint32_t count, flags, pid, zero;
};

static int link_multi(const struct multi_attr *attr)
{
    return (int)syscall(SYS_bpf, BPF_LINK_CREATE, attr, sizeof(*attr));
}

/* At first its PID meant one thread. The change that mended that also refused a negative one. */
static void *try_multi(void *unused G_GNUC_UNUSED)
{
    const struct bpf_insn returns[] = {{.code = BPF_ALU64 | BPF_MOV | BPF_K},
                                       {.code = BPF_JMP | BPF_EXIT}};
    LIBBPF_OPTS(bpf_prog_load_opts, how, .expected_attach_type = UPROBE_MULTI_ATTACH_TYPE);
    autofd int program = bpf_prog_load(BPF_PROG_TYPE_KPROBE, NULL, "GPL", returns, 2, &how);
    struct multi_attr attr = {.program_fd = (uint32_t)program,
                              .attach_type = UPROBE_MULTI_ATTACH_TYPE,
                              .path = "/",
                              .offsets = &(uint64_t){0},
                              .count = 1};
    if (program < 0 || link_multi(&attr) >= 0 || errno != EBADF)
        return NULL;
    attr.pid = UINT32_MAX;
    return GINT_TO_POINTER(link_multi(&attr) < 0 && errno == EINVAL);
}

bool uprobes_have_multi(void)
{
    static GOnce once = G_ONCE_INIT;
    return g_once(&once, try_multi, NULL);
}

int uprobe_open_event(struct perf_event_attr *attr, pid_t pid)
{
    attr->size = sizeof(*attr);
    /* The program runs anyway. An enabled event would add to each of the target's switches. */
    attr->disabled = true;
    return (int)syscall(SYS_perf_event_open, attr, pid ?: -1, pid ? -1 : 0, -1,
                        PERF_FLAG_FD_CLOEXEC);
}

int uprobe_link_event(struct perf_event_attr *attr, pid_t pid, int program_fd,
                      union probe_cookie cookie)
{
    autofd int event = uprobe_open_event(attr, pid);
    LIBBPF_OPTS(bpf_link_create_opts, how, .perf_event.bpf_cookie = cookie.word);
    return event < 0 ? -1 : bpf_link_create(program_fd, event, BPF_PERF_EVENT, &how);
}

bool uprobe_refused(GError **error)
{
    int cause = errno;
    error_set_errno(error, "the kernel refused a uprobe");
    errno = cause;
    return false;
}

static union probe_cookie cookie_of(const struct uprobe_request *request,
                                    const struct probe_site *site)
{
    union probe_cookie cookie = site->cookie;
    cookie.phase = request->phase & 3;
    cookie.pid = (uint32_t)request->pid & 0x7fffff;
    return cookie;
}

static bool attach_multi(const struct uprobe_request *request, const char *path, bool returns,
                         GArray *fds)
{
    size_t most = request->site_count;
    g_autofree uint64_t *words = g_new(uint64_t, 3 * most);
    uint32_t count = 0;
    for (const struct probe_site *site = request->sites; site < request->sites + most; site++) {
        if ((site->cookie.trap == TRAP_RETURN) != returns)
            continue;
        words[count] = site->file_offset;
        words[most + count] = site->semaphore_offset;
        words[2 * most + count++] = cookie_of(request, site).word;
    }
    struct multi_attr attr = {.program_fd = (uint32_t)request->program.fd,
                              .attach_type = UPROBE_MULTI_ATTACH_TYPE,
                              .path = path,
                              .offsets = words,
                              .semaphore_offsets = words + most,
                              .cookies = words + 2 * most,
                              .count = count,
                              .flags = returns ? MULTI_RETURN_FLAG : 0,
                              .pid = (uint32_t)request->pid};
    return !count || fds_keep(fds, link_multi(&attr));
}

static bool attach_events(const struct uprobe_request *request, const char *path, bool returns,
                          GArray *fds)
{
    g_autofree char *type = NULL;
    if (!g_file_get_contents("/sys/bus/event_source/devices/uprobe/type", &type, NULL, NULL)) {
        errno = EOPNOTSUPP;
        return false;
    }
    for (size_t i = 0; i < request->site_count; i++) {
        const struct probe_site *site = &request->sites[i];
        if ((site->cookie.trap == TRAP_RETURN) != returns)
            continue;
        struct perf_event_attr attr = {
            .type = (uint32_t)strtoul(type, NULL, 10),
            .config = (uint64_t)site->semaphore_offset << PERF_SEMAPHORE_SHIFT | returns,
            .uprobe_path = (uintptr_t)path,
            .probe_offset = site->file_offset,
        };
        if (!fds_keep(fds, uprobe_link_event(&attr, request->pid, request->program.fd,
                                             cookie_of(request, site))))
            return false;
    }
    return true;
}

/* Only the version tells, and a process can add a filter at any time. */
bool uprobe_returns_could_kill(const char *machine, const char *release)
{
    return g_str_equal(machine, "x86_64") && strverscmp(release, "6.11") >= 0 &&
           strverscmp(release, "6.13.3") < 0 &&
           (strverscmp(release, "6.12.14") < 0 || strverscmp(release, "6.13") >= 0);
}

struct uprobe_program uprobe_program_of(const struct bpf_program *program)
{
    return (struct uprobe_program){bpf_program__fd(program),
                                   bpf_program__expected_attach_type(program) ==
                                       UPROBE_MULTI_ATTACH_TYPE};
}

bool uprobes_attach(const struct uprobe_request *request, GArray *fds, GError **error)
{
    char path[32];
    g_snprintf(path, sizeof(path), "/proc/self/fd/%d", request->file_fd);
    __auto_type attach = request->program.is_multi ? attach_multi : attach_events;
    return (attach(request, path, true, fds) && attach(request, path, false, fds)) ||
           uprobe_refused(error);
}

struct uprobe_closer {
    GAsyncQueue *queue; /* descriptors plus 1, and the closer itself to end a thread */
    GThread *threads[CLOSER_THREADS];
};

static void *close_queued(void *context)
{
    struct uprobe_closer *closer = context;
    for (void *item; (item = g_async_queue_pop(closer->queue)) != closer;)
        close(GPOINTER_TO_INT(item) - 1);
    return NULL;
}

struct uprobe_closer *uprobe_closer_new(GError **error)
{
    struct uprobe_closer *closer = g_new0(struct uprobe_closer, 1);
    closer->queue = g_async_queue_new();
    for (int i = 0; closer && i < CLOSER_THREADS; i++)
        if (!(closer->threads[i] = thread_start("closer", close_queued, closer, error)))
            g_clear_pointer(&closer, uprobe_closer_free);
    return closer;
}

void uprobe_closer_free(struct uprobe_closer *closer)
{
    for (int i = 0; i < CLOSER_THREADS; i++)
        g_async_queue_push(closer->queue, closer);
    for (int i = 0; i < CLOSER_THREADS && closer->threads[i]; i++)
        g_thread_join(closer->threads[i]);
    g_async_queue_unref(closer->queue);
    g_free(closer);
}

void uprobe_closer_take(struct uprobe_closer *closer, GArray *fds)
{
    for (guint i = 0; i < fds->len; i++)
        g_async_queue_push(closer->queue, GINT_TO_POINTER(g_array_index(fds, int, i) + 1));
    g_array_set_size(fds, 0);
}

unsigned uprobe_closer_backlog(struct uprobe_closer *closer)
{
    return (unsigned)MAX(g_async_queue_length(closer->queue), 0);
}
