/* A thread that spins under a frame which is far larger than a deferred sample's copy. */
#include "spin.h"

#include <pthread.h>

FRAME static void huge(double seconds)
{
    char room[1 << 20];
    __asm__ volatile("" : : "r"(room) : "memory");
    spin(seconds);
}

FRAME static void *thread_main(void *seconds)
{
    huge(*(double *)seconds);
    return NULL;
}

int main(int argc, char **argv)
{
    double seconds = seconds_argument(argc, argv);
    pthread_t thread;
    huge(seconds);
    return pthread_create(&thread, NULL, thread_main, &seconds) || pthread_join(thread, NULL);
}
