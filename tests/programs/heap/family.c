/*
 * Starts children in every way, and each allocates at once. Every caller of malloc prints
 *     NAME ALLOCATED_BYTES LIVE_BYTES
 *
 *     family ROUNDS          starts the children
 *     family ROUNDS obey     a second thread takes orders, a letter to a line, and answers "done":
 *                            c starts the children, h holds some blocks, and f frees those
 */
#include <pthread.h>
#include <sched.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define BLOCKS 4
#define BLOCK_BYTES 1000

static void *volatile blocks[BLOCKS];
static int rounds;

static void say(const char *line)
{
    if (write(STDOUT_FILENO, line, strlen(line)) < 0)
        abort();
}

/* Keeps all but the first. */
#define CALLER(name)                                                                      \
    __attribute__((noipa)) void name(void)                                                \
    {                                                                                     \
        for (int i = 0; i < BLOCKS; i++)                                                  \
            blocks[i] = malloc(BLOCK_BYTES);                                              \
        free(blocks[0]);                                                                  \
        char line[64];                                                                    \
        sprintf(line, #name " %d %d\n", BLOCKS *BLOCK_BYTES, (BLOCKS - 1) * BLOCK_BYTES); \
        say(line);                                                                        \
    }
CALLER(in_parent)
CALLER(in_child)
CALLER(in_grandchild)
CALLER(after_grandchild)
CALLER(in_orphan)
CALLER(in_spawned)
CALLER(in_holder)

/* Waits for it, and for whatever it starts. */
static void in_new_process(void (*work)(void))
{
    int ends[2];
    if (pipe(ends) < 0)
        abort();
    if (fork() == 0) {
        work();
        _exit(0);
    }
    close(ends[1]);
    if (read(ends[0], &(char){0}, 1) != 0 || wait(NULL) < 0)
        abort();
    close(ends[0]);
}

static void have_grandchild(void)
{
    in_new_process(in_grandchild);
    after_grandchild();
}

static void leave_orphan(void)
{
    pid_t parent = getpid();
    if (fork() != 0)
        return;
    while (getppid() == parent)
        sched_yield();
    in_orphan();
}

/* On one CPU, since the kernel treats a switch from a process to its relative specially. */
static void start_children(void)
{
    cpu_set_t here = {0};
    CPU_SET((size_t)sched_getcpu(), &here);
    sched_setaffinity(0, sizeof(here), &here);
    for (int i = 0; i < rounds; i++) {
        in_new_process(in_child);
        in_new_process(have_grandchild);
        in_new_process(leave_orphan);
        char *arguments[] = {"family", "0", "spawned", NULL};
        if (posix_spawn(NULL, "/proc/self/exe", NULL, NULL, arguments, environ) || wait(NULL) < 0)
            abort();
        in_parent();
    }
}

static void *obey(void *unused)
{
    say("done\n");
    for (char line[2]; read(STDIN_FILENO, line, sizeof(line)) == sizeof(line); say("done\n")) {
        if (line[0] == 'c')
            start_children();
        if (line[0] == 'h')
            in_holder();
        for (int i = 1; line[0] == 'f' && i < BLOCKS; i++)
            free(blocks[i]);
    }
    return unused;
}

int main(int argc, char **argv)
{
    rounds = atoi(argv[1]);
    pthread_t thread;
    if (argc < 3)
        start_children();
    else if (!strcmp(argv[2], "spawned"))
        in_spawned();
    else
        return pthread_create(&thread, NULL, obey, NULL) || pthread_join(thread, NULL);
}
