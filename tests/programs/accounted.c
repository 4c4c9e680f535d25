/*
 * accounted SCENARIO AMOUNT: does something that is hard to sample fairly, and measures it itself.
 * Prints a line for each function of interest: its name and its microseconds.
 */
#include "spin.h"

#include <linux/bpf.h>
#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

static double amount;

static void tell(const char *function, double seconds)
{
    printf("%s %.0f\n", function, seconds * 1e6);
}

static void stay_on_this_cpu(void)
{
    cpu_set_t here;
    CPU_ZERO(&here);
    CPU_SET(sched_getcpu(), &here);
    sched_setaffinity(0, sizeof(here), &here);
}

/* Uses a little more than @seconds of CPU time, and returns how much. */
static inline __attribute__((always_inline)) double burn(double seconds)
{
    double start = thread_cpu_seconds(), used;
    do {
        for (int i = 0; i < 20000; i++)
            __asm__ volatile("");
    } while ((used = thread_cpu_seconds() - start) < seconds);
    return used;
}

FRAME static double on_timeout(void)
{
    return burn(400e-6);
}

static _Atomic int handlers_left = 2;

/* A long poll() has slack of its own. This gets as much sooner. */
static void *handle_timeouts(void *used)
{
    prctl(PR_SET_TIMERSLACK, 2000000);
    while (*(double *)used < amount / 2) {
        poll(NULL, 0, 1);
        *(double *)used += on_timeout();
    }
    handlers_left--;
    return NULL;
}

FRAME static double in_between(void)
{
    double used = 0;
    while (handlers_left)
        used += burn(1e-3);
    return used;
}

/* AMOUNT seconds of short runs after timers with slack, perhaps beside a thread that they displace.
 */
static void run_timeouts(int with_neighbour)
{
    pthread_t threads[2];
    double used[2] = {0};
    stay_on_this_cpu();
    for (int i = 0; i < 2; i++)
        pthread_create(&threads[i], NULL, handle_timeouts, &used[i]);
    if (with_neighbour)
        tell("in_between", in_between());
    for (int i = 0; i < 2; i++)
        pthread_join(threads[i], NULL);
    tell("on_timeout", used[0] + used[1]);
}

static void timeouts(void)
{
    run_timeouts(0);
}

static void displacing(void)
{
    run_timeouts(1);
}

static int jobs[2];

static void *take_jobs(void *used)
{
    for (char job; read(jobs[0], &job, 1) == 1;)
        *(volatile double *)used += on_timeout();
    return NULL;
}

/* The same, but the thread that wakes hands the work to another. */
static void handed_on(void)
{
    static volatile double used;
    pthread_t worker;
    stay_on_this_cpu();
    if (pipe(jobs) || pthread_create(&worker, NULL, take_jobs, (void *)&used))
        exit(1);
    prctl(PR_SET_TIMERSLACK, 1000000);
    while (used < amount)
        if (poll(NULL, 0, 1) || write(jobs[1], "", 1) != 1)
            exit(1);
    close(jobs[1]);
    pthread_join(worker, NULL);
    tell("on_timeout", used);
}

static inline __attribute__((always_inline)) double while_in_half(long half)
{
    const long period_ns = 1000000000 / 997;
    double start = thread_cpu_seconds();
    struct timespec now;
    do
        clock_gettime(CLOCK_MONOTONIC, &now);
    while (2 * ((now.tv_sec * 1000000000 + now.tv_nsec) % period_ns) / period_ns == half);
    return thread_cpu_seconds() - start;
}

FRAME static double first_half(void)
{
    return while_in_half(0);
}

FRAME static double second_half(void)
{
    return while_in_half(1);
}

/* AMOUNT seconds of a loop that goes round exactly 997 times a second. */
static void lockstep(void)
{
    double first = 0, second = 0;
    while (first + second < amount) {
        first += first_half();
        second += second_half();
    }
    tell("first_half", first);
    tell("second_half", second);
}

/* AMOUNT seconds of a system call in which the kernel runs no perf_event program. */
FRAME static void read_map(void)
{
    static char value[65536];
    union bpf_attr map = {.map_type = BPF_MAP_TYPE_ARRAY,
                          .key_size = 4,
                          .value_size = sizeof(value),
                          .max_entries = 1};
    int key = 0;
    union bpf_attr lookup = {.map_fd =
                                 (unsigned)syscall(SYS_bpf, BPF_MAP_CREATE, &map, sizeof(map)),
                             .key = (unsigned long)&key,
                             .value = (unsigned long)value};
    double start = thread_cpu_seconds();
    while (thread_cpu_seconds() - start < amount)
        for (int i = 0; i < 100; i++)
            if (syscall(SYS_bpf, BPF_MAP_LOOKUP_ELEM, &lookup, sizeof(lookup)))
                exit(1);
    tell("read_map", thread_cpu_seconds() - start);
}

static int requests[2], replies[2];

static void *serve(void *unused)
{
    for (char slow; read(requests[0], &slow, 1) == 1;)
        if ((slow && usleep(6000)) || write(replies[1], "", 1) != 1)
            exit(1);
    return unused;
}

static inline __attribute__((always_inline)) double call_server(char slow, int times)
{
    double start = now_seconds();
    for (char reply; times > 0; times--)
        if (write(requests[1], &slow, 1) != 1 || read(replies[0], &reply, 1) != 1)
            exit(1);
    return now_seconds() - start;
}

FRAME static double fast_query(void)
{
    return call_server(0, 2000);
}

FRAME static double slow_query(void)
{
    return call_server(1, 1);
}

/* AMOUNT seconds of calls, of which one in 2,000 is slow. Both kinds wait at the same depth. */
static void queries(void)
{
    pthread_t server;
    stay_on_this_cpu();
    if (pipe(requests) || pipe(replies) || pthread_create(&server, NULL, serve, NULL))
        exit(1);
    double fast = 0, slow = 0;
    while (fast + slow < amount) {
        fast += fast_query();
        slow += slow_query();
    }
    tell("fast_query", fast);
    tell("slow_query", slow);
}

/* The scheduler's own account of the time that this thread has waited for a CPU. */
static double queued_seconds(void)
{
    char text[64] = "";
    FILE *file = fopen("/proc/thread-self/schedstat", "r");
    if (!file || !fgets(text, sizeof(text), file) || fclose(file))
        exit(1);
    return strtod(strchr(text, ' '), NULL) / 1e9;
}

FRAME static void *work_once(void *queued)
{
    burn(500e-6);
    *(double *)queued = queued_seconds();
    return NULL;
}

/* AMOUNT rounds of 40 threads on one CPU, which mostly wait for their first turn. */
static void newcomers(void)
{
    double total = 0;
    stay_on_this_cpu();
    for (int round = 0; round < amount; round++) {
        pthread_t threads[40];
        double queued[40];
        for (int i = 0; i < 40; i++)
            pthread_create(&threads[i], NULL, work_once, &queued[i]);
        for (int i = 0; i < 40; i++) {
            pthread_join(threads[i], NULL);
            total += queued[i];
        }
    }
    tell("queued", total);
}

static void steady(void)
{
    double start = thread_cpu_seconds();
    spin(amount);
    tell("spin", thread_cpu_seconds() - start);
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(void);
    } scenarios[] = {
        {"timeouts", timeouts}, {"displacing", displacing}, {"lockstep", lockstep},
        {"map", read_map},      {"queries", queries},       {"newcomers", newcomers},
        {"steady", steady},     {"handed_on", handed_on},
    };
    for (size_t i = 0; argc == 3 && i < sizeof(scenarios) / sizeof(*scenarios); i++) {
        if (strcmp(argv[1], scenarios[i].name) == 0) {
            amount = strtod(argv[2], NULL);
            scenarios[i].run();
            return 0;
        }
    }
    return 2;
}
