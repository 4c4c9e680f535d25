/* life SCENE ARGUMENTS...: what processes do between their start and their end. */
#include "spin.h"

#include <dlfcn.h>
#include <err.h>
#include <linux/sched.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>

#define SECONDS 0.05
#define CHECK(call) ((call) < 0 ? err(1, #call) : (void)0)

static void reap(void)
{
    int status;
    if (wait(&status) < 0 || status != 0)
        errx(1, "a child failed");
}

static void become(char **command)
{
    CHECK(execv(command[0], command));
}

FRAME static void in_child(void)
{
    spin(SECONDS);
}

/* fork_exec COMMAND...: a child spins without exec, then the parent spins and runs the command. */
FRAME static void fork_exec(char **command)
{
    if (fork() == 0) {
        in_child();
        _exit(0);
    }
    reap();
    spin(SECONDS);
    become(command);
}

FRAME static void *survivor(void *leader)
{
    pthread_join((pthread_t)leader, NULL);
    /* A new ctime makes the file one that the profiler has not met. */
    CHECK(fchmod(3, 0700));
    spin(4 * SECONDS);
    _exit(0);
}

/* leaderless: a thread spins after the first has exited. The program's file is descriptor 3. */
static void leaderless(__attribute__((unused)) char **arguments)
{
    pthread_t thread;
    pthread_create(&thread, NULL, survivor, (void *)pthread_self());
    syscall(SYS_exit, 0);
}

/* one_pid PROGRAM...: runs each in turn, all with the same PID. */
static void one_pid(char **programs)
{
    for (pid_t pid = 0; *programs; programs++) {
        struct clone_args wish = {.exit_signal = SIGCHLD};
        wish.set_tid = pid ? (unsigned long)&pid : 0;
        wish.set_tid_size = pid != 0;
        CHECK(pid = (pid_t)syscall(SYS_clone3, &wish, sizeof(wish)));
        if (pid == 0)
            become((char *[]){*programs, "0.05", NULL});
        reap();
    }
}

FRAME static void call_library(const char *path)
{
    void *library = dlopen(path, RTLD_NOW);
    if (!library)
        errx(1, "%s", dlerror());
    int (*run)(int, char **) = dlsym(library, "main");
    printf("%p\n", (void *)run);
    run(2, (char *[]){"", "0.01"});
    dlclose(library);
}

FRAME static void call_second_library(const char *path)
{
    call_library(path);
}

/* swap FIRST SECOND: loads the libraries by turns, and prints where each one's main() landed. */
FRAME static void swap(char **libraries)
{
    for (int i = 0; i < 5; i++) {
        call_library(libraries[0]);
        call_second_library(libraries[1]);
    }
}

/* Spins as nobody, undumpable, and is killed by any system call but the clock and exit. */
FRAME static void confined(__attribute__((unused)) char **arguments)
{
    struct sock_filter filter[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_clock_gettime, 2, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_exit_group, 1, 0),
        BPF_STMT(BPF_RET, SECCOMP_RET_KILL_PROCESS),
        BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW),
    };
    CHECK(setresuid(65534, 65534, 65534));
    CHECK(prctl(PR_SET_DUMPABLE, 0, 0, 0, 0));
    CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
    CHECK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){5, filter}));
    spin(SECONDS);
    _exit(0);
}

/* secret TEXT: spins below a frame that is full of the text. */
FRAME static void secret(char **text)
{
    char frame[2048];
    for (size_t i = 0; i < sizeof(frame); i++)
        frame[i] = text[0][i % strlen(text[0])];
    __asm__ volatile("" : : "r"(frame) : "memory");
    spin(SECONDS);
}

FRAME static void descend(int depth, double seconds)
{
    if (depth > 0)
        descend(depth - 1, seconds);
    else
        spin(seconds);
}

/* flood SECONDS: spins a thousand frames down, so that samples are large, with its parent stopped.
 */
static void flood(char **seconds)
{
    CHECK(kill(getppid(), SIGSTOP));
    descend(1000, strtod(seconds[0], NULL));
    CHECK(kill(getppid(), SIGCONT));
}

static double cpu_seconds(int who)
{
    struct rusage used;
    getrusage(who, &used);
    return (double)(used.ru_utime.tv_sec + used.ru_stime.tv_sec) +
           (double)(used.ru_utime.tv_usec + used.ru_stime.tv_usec) / 1e6;
}

/* storm COUNT SECONDS PROGRAM...: runs the programs by turns, and prints the CPU time used. */
static void storm(char **arguments)
{
    char **next = arguments + 2;
    for (long left = strtol(arguments[0], NULL, 10); left > 0; left--) {
        if (posix_spawn(NULL, *next, NULL, NULL, (char *[]){*next, arguments[1], NULL}, environ))
            errx(1, "cannot run %s", *next);
        reap();
        next = next[1] ? next + 1 : arguments + 2;
    }
    printf("%f\n", cpu_seconds(RUSAGE_SELF) + cpu_seconds(RUSAGE_CHILDREN));
}

/* container IMAGE COMMAND...: in new mount and PID namespaces, with an overlay on IMAGE as root. */
static void container(char **arguments)
{
    CHECK(unshare(CLONE_NEWNS | CLONE_NEWPID));
    CHECK(mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL));
    CHECK(chdir(arguments[0]));
    CHECK(mount("scratch", "/sys", "tmpfs", 0, NULL));
    CHECK(mkdir("/sys/upper", 0755) | mkdir("/sys/work", 0755) | mkdir("/sys/root", 0755));
    CHECK(mount("image", "/sys/root", "overlay", 0,
                "lowerdir=.,upperdir=/sys/upper,workdir=/sys/work"));
    CHECK(chdir("/sys/root"));
    CHECK(syscall(SYS_pivot_root, ".", "."));
    CHECK(umount2(".", MNT_DETACH));
    if (fork() == 0)
        become(arguments + 1);
    reap();
}

FRAME int main(int argc, char **argv)
{
#define SCENE(name) \
    {               \
        #name, name \
    }
    static const struct {
        const char *name;
        void (*play)(char **arguments);
    } scenes[] = {SCENE(fork_exec), SCENE(one_pid),   SCENE(swap),
                  SCENE(confined),  SCENE(secret),    SCENE(flood),
                  SCENE(storm),     SCENE(container), SCENE(leaderless)};
    for (size_t i = 0; argc > 1 && i < sizeof(scenes) / sizeof(*scenes); i++) {
        if (strcmp(argv[1], scenes[i].name) == 0) {
            scenes[i].play(argv + 2);
            return 0;
        }
    }
    errx(2, "name a scene");
}
