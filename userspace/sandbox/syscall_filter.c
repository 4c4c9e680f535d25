#include "sandbox/syscall_filter.h"

#include "base/scope.h"

#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <seccomp.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>

/* The call is allowed if (arguments[argument] & mask) == value. A mask of 0 always holds. */
struct allowed_call {
    int number;
    unsigned argument;
    uint64_t mask;
    uint64_t value;
};

/* clang-format off */
#define ALLOW(name) {SCMP_SYS(name), 0, 0, 0}
#define ALLOW_IF(name, argument, mask, value) {SCMP_SYS(name), argument, mask, value}
#define ALLOW_EQUAL(name, argument, value) ALLOW_IF(name, argument, UINT32_MAX, value)

static const struct allowed_call every_worker[] = {
    /* The descriptors that it holds. */
    ALLOW(read), ALLOW(readv), ALLOW(pread64), ALLOW(write), ALLOW(writev), ALLOW(pwrite64),
    ALLOW(lseek), ALLOW(ftruncate), ALLOW(fallocate), ALLOW(fadvise64), ALLOW(fstat), ALLOW(close),
    ALLOW(dup), ALLOW(sendmsg), ALLOW(recvmsg), ALLOW(poll), ALLOW(ppoll), ALLOW(memfd_create),
    ALLOW_EQUAL(fcntl, 1, F_GETFD), ALLOW_EQUAL(fcntl, 1, F_SETFD), ALLOW_EQUAL(fcntl, 1, F_GETFL),
    ALLOW_EQUAL(fcntl, 1, F_DUPFD_CLOEXEC), ALLOW_EQUAL(fcntl, 1, F_ADD_SEALS),
    /* Its own memory, time and signals. */
    ALLOW(brk), ALLOW(munmap), ALLOW(mremap), ALLOW(madvise), ALLOW(futex), ALLOW(getrandom),
    ALLOW(clock_gettime), ALLOW(gettimeofday), ALLOW(clock_nanosleep), ALLOW(nanosleep),
    ALLOW(getrusage), ALLOW(sched_yield), ALLOW(getpid), ALLOW(gettid), ALLOW(getuid),
    ALLOW(geteuid), ALLOW(getgid), ALLOW(getegid), ALLOW(rt_sigaction), ALLOW(rt_sigprocmask),
    ALLOW(rt_sigreturn), ALLOW(sigaltstack), ALLOW(setitimer),
    ALLOW(restart_syscall), ALLOW(exit), ALLOW(exit_group),
};

static const struct allowed_call parser_only[] = {
    ALLOW_IF(mmap, 2, PROT_EXEC, 0), ALLOW_IF(mprotect, 2, PROT_EXEC, 0),
    /* glibc's fstat(). */
    ALLOW_IF(newfstatat, 3, AT_EMPTY_PATH, AT_EMPTY_PATH),
};

static const struct allowed_call network_only[] = {
    /* Reading files: libraries, certificates and the resolver's settings. */
    ALLOW_IF(openat, 2, O_ACCMODE | O_CREAT | O_TRUNC, O_RDONLY), ALLOW(newfstatat), ALLOW(statx),
    ALLOW(access), ALLOW(faccessat), ALLOW(readlink), ALLOW(readlinkat), ALLOW(getdents64),
    ALLOW(mmap), ALLOW(mprotect), ALLOW(uname), ALLOW(sysinfo),
    /* Threads. */
    ALLOW_IF(clone, 0, CLONE_THREAD, CLONE_THREAD), ALLOW(set_robust_list), ALLOW(rseq),
    ALLOW(sched_getaffinity),
    /* Sockets. The resolver uses local and netlink ones. */
    ALLOW_EQUAL(socket, 0, AF_INET), ALLOW_EQUAL(socket, 0, AF_INET6),
    ALLOW_EQUAL(socket, 0, AF_UNIX), ALLOW_EQUAL(socket, 0, AF_NETLINK),
    ALLOW_EQUAL(socketpair, 0, AF_UNIX), ALLOW(connect), ALLOW(bind), ALLOW(listen), ALLOW(accept),
    ALLOW(accept4), ALLOW(shutdown), ALLOW(getsockname), ALLOW(getpeername), ALLOW(getsockopt),
    ALLOW(setsockopt), ALLOW(sendto), ALLOW(recvfrom), ALLOW(sendmmsg), ALLOW(recvmmsg),
    ALLOW_EQUAL(ioctl, 1, FIONREAD), ALLOW_EQUAL(ioctl, 1, FIONBIO), ALLOW_EQUAL(fcntl, 1, F_SETFL),
    /* Event loops. */
    ALLOW(pipe), ALLOW(pipe2), ALLOW(eventfd2), ALLOW(select), ALLOW(pselect6),
    ALLOW(epoll_create), ALLOW(epoll_create1), ALLOW(epoll_ctl), ALLOW(epoll_wait),
    ALLOW(epoll_pwait),
};

static const struct allowed_call file_writing[] = {
    ALLOW(openat), ALLOW(mkdir), ALLOW(mkdirat), ALLOW(rename), ALLOW(renameat), ALLOW(unlink),
    ALLOW(unlinkat), ALLOW(rmdir), ALLOW(fchmod), ALLOW(utimensat), ALLOW(fchdir),
};
/* clang-format on */

static struct sock_fprog parser_filter;

static int allow(scmp_filter_ctx context, const struct allowed_call *calls, size_t count)
{
    int result = 0;
    for (const struct allowed_call *call = calls; call < calls + count && result == 0; call++) {
        struct scmp_arg_cmp test = {call->argument, SCMP_CMP_MASKED_EQ, call->mask, call->value};
        /* A negative number stands for a call that this architecture lacks. */
        if (call->number >= 0)
            result = seccomp_rule_add_array(context, SCMP_ACT_ALLOW, call->number, call->mask != 0,
                                            &test);
    }
    return result;
}

static bool compile(const struct allowed_call *calls, size_t count, bool writes_files,
                    struct sock_fprog *program, GError **error)
{
    /* libseccomp 2.5 exports a program only to a descriptor. */
    autofd int fd = memfd_create("filter", MFD_CLOEXEC);
    scmp_filter_ctx context = seccomp_init(SCMP_ACT_ERRNO(EPERM));
    /* Each install runs the filter on every call's number, so a tree saves workers much time. */
    seccomp_attr_set(context, SCMP_FLTATR_CTL_OPTIMIZE, 2);
    int cause = -(allow(context, every_worker, G_N_ELEMENTS(every_worker))
                  ?: allow(context, calls, count)
                  ?: allow(context, file_writing, writes_files ? G_N_ELEMENTS(file_writing) : 0)
                  ?: seccomp_rule_add(context, SCMP_ACT_ERRNO(ENOSYS), SCMP_SYS(clone3), 0)
                  ?: seccomp_export_bpf(context, fd));
    seccomp_release(context);
    if (cause != 0)
        return fail(error, "cannot compile the seccomp filter: %s", g_strerror(cause));

    size_t size = (size_t)lseek(fd, 0, SEEK_END);
    *program = (struct sock_fprog){size / sizeof(struct sock_filter), g_malloc(size)};
    return pread(fd, program->filter, size, 0) == (ssize_t)size ||
           fail_errno(error, "cannot read the seccomp filter back");
}

bool syscall_filter_prepare(GError **error)
{
    return compile(parser_only, G_N_ELEMENTS(parser_only), false, &parser_filter, error);
}

bool syscall_filter_install(const struct worker_limits *limits, GError **error)
{
    struct sock_fprog filter = parser_filter;
    /* Network workers are few and long-lived, so each compiles its own. */
    if (limits->network &&
        !compile(network_only, G_N_ELEMENTS(network_only), limits->writes_files, &filter, error))
        return false;
    if (prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) != 0)
        return fail_errno(error, "cannot install the seccomp filter");
    return true;
}
