/*
 * woken SCENE ROUNDS: waits whose wakers are known.
 *
 *     locks   slow_under_a() and slow_under_b() sleep with a lock each; three threads queue for `a`
 *             in request(), and one for `b` in other_request()
 *     busy    the same with short sleeps, so that most waits are not walked
 *     family  a child process ends its parent's waits: on a pipe, a TCP socket and a shared futex
 *     input   reads its standard input, and prints a line before each byte
 */
#include "spin.h"

#include <arpa/inet.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdbool.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#define PAUSE_US 25000

static pthread_mutex_t a = PTHREAD_MUTEX_INITIALIZER, b = PTHREAD_MUTEX_INITIALIZER;
static pthread_barrier_t held, released;
static long rounds;
static useconds_t hold_us = PAUSE_US;

static void lock_and_sleep(pthread_mutex_t *lock)
{
    pthread_mutex_lock(lock);
    pthread_barrier_wait(&held);
    usleep(hold_us);
}

/* It ends in a jump, so its frame is gone by the time that it wakes anyone. */
__attribute__((noipa)) static void holding_a(void)
{
    lock_and_sleep(&a);
    pthread_mutex_unlock(&a);
}

FRAME static void slow_under_a(void)
{
    holding_a();
}

FRAME static void slow_under_b(void)
{
    lock_and_sleep(&b);
    pthread_mutex_unlock(&b);
}

FRAME static void request(void)
{
    pthread_barrier_wait(&held);
    pthread_mutex_lock(&a);
    pthread_mutex_unlock(&a);
}

FRAME static void other_request(void)
{
    pthread_barrier_wait(&held);
    pthread_mutex_lock(&b);
    pthread_mutex_unlock(&b);
}

static void *repeat(void *function)
{
    for (long i = 0; i < rounds; i++) {
        ((void (*)(void))function)();
        pthread_barrier_wait(&released);
    }
    return NULL;
}

static void locks(void)
{
    void (*const jobs[])(void) = {slow_under_a, slow_under_b, request,
                                  request,      request,      other_request};
    enum {
        COUNT = sizeof(jobs) / sizeof(*jobs)
    };
    pthread_t threads[COUNT];
    pthread_barrier_init(&held, NULL, COUNT);
    pthread_barrier_init(&released, NULL, COUNT);
    for (int i = 0; i < COUNT; i++)
        pthread_create(&threads[i], NULL, repeat, jobs[i]);
    for (int i = 0; i < COUNT; i++)
        pthread_join(threads[i], NULL);
}

static void give(int fd)
{
    usleep(PAUSE_US);
    if (write(fd, "", 1) != 1)
        exit(1);
}

#define TAKER(name)                          \
    FRAME static bool name(int fd)           \
    {                                        \
        return read(fd, &(char){0}, 1) == 1; \
    }
TAKER(from_pipe)
TAKER(from_socket)
TAKER(from_input)

FRAME static void to_pipe(int fd)
{
    give(fd);
}

FRAME static void to_socket(int fd)
{
    give(fd);
}

FRAME static void post(sem_t *semaphore)
{
    usleep(PAUSE_US);
    sem_post(semaphore);
}

FRAME static void await(sem_t *semaphore)
{
    sem_wait(semaphore);
}

static void connect_pair(int ends[2])
{
    struct sockaddr_in address = {AF_INET, 0, {htonl(INADDR_LOOPBACK)}, {0}};
    socklen_t size = sizeof(address);
    int listener = socket(AF_INET, SOCK_STREAM, 0);
    ends[1] = socket(AF_INET, SOCK_STREAM, 0);
    if (bind(listener, &address, size) || listen(listener, 1) ||
        getsockname(listener, &address, &size) || connect(ends[1], &address, size))
        exit(1);
    ends[0] = accept(listener, NULL, NULL);
}

static void family(void)
{
    int pipe_ends[2], socket_ends[2];
    sem_t *shared =
        mmap(NULL, sizeof(*shared), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANON, -1, 0);
    if (pipe(pipe_ends) || sem_init(shared, true, 0))
        exit(1);
    connect_pair(socket_ends);
    if (fork() == 0) {
        prctl(PR_SET_NAME, "child");
        /* The same semaphore, at another address. */
        shared = mremap(shared, 0, sizeof(*shared), MREMAP_MAYMOVE);
        for (long i = 0; i < rounds; i++) {
            to_pipe(pipe_ends[1]);
            to_socket(socket_ends[1]);
            post(shared);
        }
        usleep(PAUSE_US);
        await(shared);
        exit(0);
    }
    for (long i = 0; i < rounds; i++) {
        from_pipe(pipe_ends[0]);
        from_socket(socket_ends[0]);
        await(shared);
    }
    usleep(4 * PAUSE_US);
    post(shared);
    wait(NULL);
}

int main(int argc, char **argv)
{
    if (argc != 3)
        return 2;
    rounds = strtol(argv[2], NULL, 10);
    if (strcmp(argv[1], "busy") == 0)
        hold_us = 1000;
    if (strcmp(argv[1], "family") == 0)
        family();
    else if (strcmp(argv[1], "input") != 0)
        locks();
    else
        while (write(STDOUT_FILENO, "\n", 1) == 1 && from_input(STDIN_FILENO))
            ;
    return 0;
}
