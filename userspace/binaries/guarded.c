#include "binaries/guarded.h"

#include "base/scope.h"
#include "base/shortage.h"
#include "binaries/mounts.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <linux/openat2.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdbool.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#define DEADLINE_SECONDS 3
#define MAX_STUCK_PER_DEVICE 4
/* Counted apart, so that folders which hang cost no binary its table. */
#define ANY_FOLDER_DEVICE (UINT32_MAX - 1)
#define SCOUT_STACK_BYTES (64 << 10)

/* One call on a thread of its own. The thread frees it if the caller has given up. */
struct errand {
    void (*run)(struct errand *errand);
    char *process;
    char *root;
    char *path;
    uint32_t device;
    int source_fd;
    int fd;
    int cause;
    GCond finished;
    bool done;
    bool abandoned;
};

/* As a cause: no scout could be started. EAGAIN has other meanings here. */
#define NO_TASK EUSERS

static GMutex lock;
static GSList *stuck; /* struct errand */

static void errand_free(struct errand *errand)
{
    fd_clear(&errand->source_fd);
    fd_clear(&errand->fd);
    g_cond_clear(&errand->finished);
    g_free(errand->process);
    g_free(errand->root);
    g_free(errand->path);
    g_free(errand);
}

static void *errand_thread(void *argument)
{
    struct errand *errand = argument;
    errand->run(errand);

    g_mutex_lock(&lock);
    bool abandoned = errand->abandoned;
    errand->done = true;
    stuck = g_slist_remove(stuck, errand);
    g_cond_signal(&errand->finished);
    g_mutex_unlock(&lock);
    if (abandoned)
        errand_free(errand);
    return NULL;
}

static int start_thread(struct errand *errand)
{
    sigset_t all;
    sigfillset(&all);
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    pthread_attr_setsigmask_np(&attributes, &all);
    pthread_t thread;
    int cause;
    for (unsigned tries = 0;
         (cause = pthread_create(&thread, &attributes, errand_thread, errand)) &&
         shortage_await_task(&tries);)
        continue;
    pthread_attr_destroy(&attributes);
    return cause;
}

/* Takes @errand. Returns its descriptor, or -1 with errno set. */
static int run_errand(struct errand *errand)
{
    int cause = start_thread(errand);
    int64_t end_us = g_get_monotonic_time() + DEADLINE_SECONDS * G_TIME_SPAN_SECOND;
    g_mutex_lock(&lock);
    while (cause == 0 && !errand->done && g_cond_wait_until(&errand->finished, &lock, end_us))
        continue;
    bool abandoned = errand->abandoned = cause == 0 && !errand->done;
    if (abandoned)
        stuck = g_slist_prepend(stuck, errand);
    g_mutex_unlock(&lock);
    if (abandoned) {
        errno = ETIMEDOUT;
        return -1;
    }

    int fd = cause ? -1 : g_steal_fd(&errand->fd);
    cause = cause ?: errand->cause;
    errand_free(errand);
    if (fd < 0)
        shortage_note(cause == NO_TASK ? SHORTAGE_TASKS : shortage_of_errno(cause));
    errno = cause;
    return fd;
}

/* Reading one of the kernel's own files can block, or consume what it holds. */
static bool is_pseudo(const struct statfs *system)
{
    return system->f_type == PROC_SUPER_MAGIC || system->f_type == SYSFS_MAGIC ||
           system->f_type == DEBUGFS_MAGIC || system->f_type == TRACEFS_MAGIC;
}

static int find(int folder, const char *path, uint64_t resolve)
{
    struct open_how how = {.flags = O_PATH | O_CLOEXEC, .resolve = resolve};
    int place = -1;
    /* A rename or a mount anywhere on the machine can make the kernel ask for another try. */
    for (int tries = 0; tries < 8 && place < 0 && (tries == 0 || errno == EAGAIN); tries++)
        place = (int)syscall(SYS_openat2, folder, path, &how, sizeof(how));
    return place;
}

int guarded_glance(const char *path)
{
    int place = find(AT_FDCWD, path, RESOLVE_CACHED);
    if (place < 0)
        shortage_note(shortage_of_errno(errno));
    return place;
}

static int find_place(const struct errand *errand)
{
    autofd int root = errand->root ? open(errand->root, O_PATH | O_DIRECTORY | O_CLOEXEC) : -1;
    if (errand->root && root < 0)
        return -1;
    int place =
        errand->root ? find(root, errand->path, RESOLVE_IN_ROOT) : find(AT_FDCWD, errand->path, 0);
    fd_clear(&root);
    if (errand->process)
        mount_swap_for_clone(&place, errand->process);
    return place;
}

static int open_place(int place)
{
    struct stat status;
    struct statfs system;
    if (place < 0 || fstat(place, &status) != 0 || fstatfs(place, &system) != 0)
        return -1;
    if (!S_ISREG(status.st_mode) || is_pseudo(&system)) {
        errno = EINVAL;
        return -1;
    }
    char link[48];
    snprintf(link, sizeof(link), "/proc/thread-self/fd/%d", place);
    /* O_NONBLOCK: do not wait for the holder of a lease. */
    return open(link, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
}

/* The scout runs this too, so it must not allocate or lock. */
static int open_regular(const struct errand *errand)
{
    autofd int place = find_place(errand);
    return open_place(place);
}

static int scout_main(void *argument)
{
    const struct errand *errand = argument;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    close_range(0, ~0U, CLOSE_RANGE_UNSHARE);
    autofd int fd = open_regular(errand);
    char byte;
    return fd < 0 || read(fd, &byte, 1) < 0 ? errno : 0;
}

/*
 * Once a FUSE server has taken a request, no signal ends the wait for its answer, and a process
 * cannot exit while a thread waits so. A child can be left behind. So a child, which shares our
 * memory but holds none of our descriptors, goes first. Returns the errno that it met, or 0.
 */
static int send_scout(struct errand *errand)
{
    _Alignas(16) char stack[SCOUT_STACK_BYTES];
    const int flags = CLONE_VM | CLONE_VFORK | CLONE_FILES;
    pid_t scout;
    unsigned tries = 0;
    while ((scout = clone(scout_main, stack + sizeof(stack), flags, errand)) < 0 && errno == EAGAIN)
        if (!shortage_await_task(&tries))
            return NO_TASK;
    int status;
    if (scout < 0 || waitpid(scout, &status, __WCLONE) != scout)
        return 0;
    return WIFEXITED(status) ? WEXITSTATUS(status) : EINTR;
}

static void open_errand(struct errand *errand)
{
    errand->cause = send_scout(errand);
    if (errand->cause == 0) {
        errand->fd = open_regular(errand);
        errand->cause = errno;
    }
}

static bool device_is_stuck(uint32_t device)
{
    LOCK_SCOPE(&lock);
    int count = 0;
    for (const GSList *link = stuck; link; link = link->next)
        count += ((const struct errand *)link->data)->device == device;
    return count >= MAX_STUCK_PER_DEVICE;
}

static int run_opening(void (*run)(struct errand *errand), const char *process, const char *root,
                       const char *path, uint32_t device)
{
    if (device_is_stuck(device)) {
        errno = ETIMEDOUT;
        return -1;
    }
    struct errand errand = {run, g_strdup(process), g_strdup(root), g_strdup(path), device,
                            -1,  .fd = -1};
    return run_errand(g_memdup2(&errand, sizeof(errand)));
}

/* Most files need no guard, and a thread and a scout cost as much as parsing a small one. */
static int open_if_safe(const char *path)
{
    autofd int place = find(AT_FDCWD, path, RESOLVE_CACHED);
    return place >= 0 && mount_is_our_root_disk(place) ? open_place(place) : -1;
}

int guarded_open(const char *root, const char *path, uint32_t device)
{
    return guarded_open_aside(NULL, root, path, device);
}

int guarded_open_aside(const char *process, const char *root, const char *path, uint32_t device)
{
    int fd = root ? -1 : open_if_safe(path);
    return fd >= 0 ? fd : run_opening(open_errand, process, root, path, device);
}

static void find_errand(struct errand *errand)
{
    errand->fd = find_place(errand);
    errand->cause = errno;
}

int guarded_find_aside(const char *process, const char *path)
{
    g_autofree char *root = g_strconcat(process, "/root", NULL);
    return run_opening(find_errand, process, root, path, ANY_FOLDER_DEVICE);
}

static void copy_errand(struct errand *errand)
{
    autofd int source = g_steal_fd(&errand->source_fd);
    struct stat status;
    if (!mount_is_data_disk(source) || fstat(source, &status) != 0) {
        fd_clear(&errand->fd);
        return;
    }
    if (errand->fd < 0 && status.st_size <= GUARDED_COPY_MEMORY_BYTES)
        errand->fd = memfd_create("copy", MFD_CLOEXEC);
    for (off_t done = 0; done < status.st_size && errand->fd >= 0;)
        if (sendfile(errand->fd, source, &done, (size_t)(status.st_size - done)) <= 0)
            fd_clear(&errand->fd);
}

int guarded_copy_off_disk(int fd, int empty_fd)
{
    struct errand errand = {copy_errand, .device = UINT32_MAX,
                            .source_fd = fcntl(fd, F_DUPFD_CLOEXEC, 0), .fd = empty_fd};
    return run_errand(g_memdup2(&errand, sizeof(errand)));
}

static void close_errand(struct errand *errand)
{
    fd_clear(&errand->fd);
}

void guarded_close(int *fd)
{
    if (*fd < 0)
        return;
    int saved_errno = errno;
    struct errand errand = {close_errand, .device = UINT32_MAX, .source_fd = -1,
                            .fd = g_steal_fd(fd)};
    if (mount_is_our_root_disk(errand.fd))
        close_errand(&errand);
    else
        run_errand(g_memdup2(&errand, sizeof(errand)));
    errno = saved_errno;
}
