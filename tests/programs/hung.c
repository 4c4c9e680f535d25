/*
 * hung THREADS [HOW [LIBRARY]...]: starts threads that block for ever in stuck(), prints a line,
 * and blocks too. On SIGUSR1, one more thread gets stuck in the same way. HOW is:
 *
 *     large      below a frame of 300 KiB
 *     signal     in a signal handler, on a stack of its own
 *     libraries  below a call through each LIBRARY, a copy of librelay.so
 */
#include "spin.h"

#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static const char *how = "";
static char **libraries;

FRAME static void stuck(void)
{
    pthread_mutex_lock(&lock);
}

FRAME static void large(void)
{
    volatile char frame[300 << 10];
    frame[0] = 1;
    stuck();
    frame[1] = frame[0];
}

FRAME static void handler(int number __attribute__((unused)))
{
    stuck();
}

FRAME static void interrupted(void)
{
    sigaltstack(&(stack_t){.ss_sp = malloc(1 << 16), .ss_size = 1 << 16}, NULL);
    sigaction(SIGUSR2, &(struct sigaction){.sa_handler = handler, .sa_flags = SA_ONSTACK}, NULL);
    raise(SIGUSR2);
}

FRAME static void through(void *rest)
{
    char **library = rest;
    if (!*library) {
        stuck();
        return;
    }
    void (*relay)(void (*)(void *), void *) = dlsym(dlopen(*library, RTLD_NOW), "relay");
    relay(through, library + 1);
}

FRAME static void *worker(void *unused)
{
    if (strcmp(how, "large") == 0)
        large();
    else if (strcmp(how, "signal") == 0)
        interrupted();
    else if (strcmp(how, "libraries") == 0)
        through(libraries);
    else
        stuck();
    return unused;
}

static void start_worker(int number __attribute__((unused)))
{
    pthread_attr_t small;
    pthread_t thread;
    pthread_attr_init(&small);
    pthread_attr_setstacksize(&small, 512 << 10);
    if (pthread_create(&thread, &small, worker, NULL))
        exit(1);
}

FRAME int main(int argc, char **argv)
{
    if (argc > 2)
        how = argv[2], libraries = argv + 3;
    for (int i = 3; i < argc; i++)
        dlopen(argv[i], RTLD_NOW);
    pthread_mutex_lock(&lock);
    for (long count = strtol(argv[1], NULL, 10); count > 0; count--)
        start_worker(0);
    signal(SIGUSR1, start_worker);
    puts("ready");
    fflush(stdout);
    for (;;)
        pause();
}
