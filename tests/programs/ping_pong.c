/*
 * ping_pong ROUNDS WORK_NS [STALL_MS]: two threads on one CPU pass a byte back and forth through
 * pipes, with WORK_NS of computing between. Halfway, the second stalls once. Prints the first
 * thread's elapsed microseconds and the number of context switches.
 */
#include "spin.h"

#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <sys/resource.h>
#include <unistd.h>

static int there[2], back[2];
static long rounds, work_ns, stall_ms;

FRAME static void give(int fd)
{
    for (double end = now_seconds() + (double)work_ns / 1e9; now_seconds() < end;)
        ;
    if (write(fd, "", 1) != 1)
        exit(1);
}

FRAME static void take(int fd)
{
    char byte;
    if (read(fd, &byte, 1) != 1)
        exit(1);
}

FRAME static void *pong(void *unused)
{
    for (long i = 0; i < rounds; i++) {
        take(there[0]);
        if (stall_ms && i == rounds / 2)
            usleep((useconds_t)stall_ms * 1000);
        give(back[1]);
    }
    return unused;
}

FRAME static void ping(void)
{
    for (long i = 0; i < rounds; i++) {
        give(there[1]);
        take(back[0]);
    }
}

int main(int argc, char **argv)
{
    if (argc < 3 || pipe(there) || pipe(back))
        return 2;
    rounds = strtol(argv[1], NULL, 10);
    work_ns = strtol(argv[2], NULL, 10);
    stall_ms = argc > 3 ? strtol(argv[3], NULL, 10) : 0;
    cpu_set_t here;
    CPU_ZERO(&here);
    CPU_SET(sched_getcpu(), &here);
    sched_setaffinity(0, sizeof(here), &here);

    pthread_t thread;
    pthread_create(&thread, NULL, pong, NULL);
    double start = now_seconds();
    ping();
    double elapsed = now_seconds() - start;
    pthread_join(thread, NULL);

    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    printf("%.0f %ld\n", elapsed * 1e6, usage.ru_nvcsw + usage.ru_nivcsw);
    return 0;
}
