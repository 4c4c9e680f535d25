/* hung THREADS: starts threads that block for ever in stuck(), prints a line, and blocks too. */
#include "spin.h"

#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

FRAME static void stuck(void)
{
    pthread_mutex_lock(&lock);
}

FRAME static void *worker(void *unused)
{
    stuck();
    return unused;
}

FRAME int main(int argc, char **argv)
{
    pthread_attr_t small;
    pthread_attr_init(&small);
    pthread_attr_setstacksize(&small, 256 << 10);
    pthread_mutex_lock(&lock);
    for (long count = strtol(argv[argc - 1], NULL, 10); count > 0; count--) {
        pthread_t thread;
        if (pthread_create(&thread, &small, worker, NULL))
            return 1;
    }
    puts("ready");
    fflush(stdout);
    pause();
    return 0;
}
