/* The C half of gostacks. */
#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

void goCallback(void);

__attribute__((noinline)) void c_inner(int rounds)
{
    for (volatile int i = 0; i < rounds; i++) {
    }
}

/* An array of variable length makes the frame depend on a register that Go must give back. */
__attribute__((noinline)) void c_outer(void)
{
    volatile int size = 64;
    volatile char array[size];
    array[0] = 1;
    goCallback();
    size = array[0];
}

void c_block(void)
{
    puts("ready");
    fflush(stdout);
    for (;;)
        pause();
}

void *c_thread(void *unused)
{
    for (int i = 0; i < 50; i++)
        c_outer();
    return unused;
}

void c_start_thread(void)
{
    pthread_t thread;
    if (pthread_create(&thread, NULL, c_thread, NULL) == 0)
        pthread_join(thread, NULL);
}
