#include "sampler/user_copy.h"

#include "base/scope.h"

#include <bpf/bpf.h>
#include <linux/perf_event.h>
#include <sys/syscall.h>
#include <user_copy.skel.h>

/* Far more than the calls that interrupts might add meanwhile. */
#define COPIES 256

AUTOPTR_DEFINE(user_copy_bpf, user_copy_bpf__destroy)

/* A counter of this thread's calls of a kernel function. */
static int open_counter(const char *function)
{
    g_autofree char *type = NULL;
    errno = EOPNOTSUPP;
    if (!g_file_get_contents("/sys/bus/event_source/devices/kprobe/type", &type, NULL, NULL))
        return -1;
    struct perf_event_attr attr = {
        .size = sizeof(attr),
        .type = (uint32_t)strtoul(type, NULL, 10),
        .kprobe_func = (uintptr_t)function,
    };
    return (int)syscall(SYS_perf_event_open, &attr, 0, -1, -1, PERF_FLAG_FD_CLOEXEC);
}

static bool read_counter(int fd, uint64_t *count)
{
    return read(fd, count, sizeof(*count)) == sizeof(*count);
}

static bool copy_often(struct user_copy_bpf *bpf)
{
    uint64_t word = 1;
    bpf->bss->source = &word;
    for (int i = 0; i < COPIES; i++) {
        LIBBPF_OPTS(bpf_test_run_opts, run);
        if (bpf_prog_test_run_opts(bpf_program__fd(bpf->progs.copy), &run) != 0)
            return false;
    }
    errno = EFAULT;
    return bpf->bss->copied == word;
}

enum user_copy user_copy_try(void)
{
    libbpf_print_fn_t print = libbpf_set_print(NULL);
    autoptr(user_copy_bpf) bpf = user_copy_bpf__open_and_load();
    libbpf_set_print(print);
    autofd int copies_fd = bpf ? open_counter("copy_from_user_nofault") : -1;
    autofd int locks_fd = copies_fd >= 0 ? open_counter("find_vmap_area") : -1;
    uint64_t copies, locks;
    if (locks_fd < 0 || !copy_often(bpf) || !read_counter(copies_fd, &copies) ||
        !read_counter(locks_fd, &locks))
        return USER_COPY_UNKNOWN;
    /* Kprobes can be switched off, and then no call is counted. */
    errno = EOPNOTSUPP;
    if (copies < COPIES)
        return USER_COPY_UNKNOWN;
    return locks < COPIES / 2 ? USER_COPY_SAFE : USER_COPY_LOCKS;
}
