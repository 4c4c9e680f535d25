/*
 * waiter FILE: a thread named "subject" waits on a lock, asleep and on the disk, and computes. It
 * prints how long each took by its own clock, in microseconds, as "function time" lines.
 */
#include "spin.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static const char *path;

FRAME static void on_lock(void)
{
    pthread_mutex_lock(&lock);
    pthread_mutex_unlock(&lock);
}

FRAME static void asleep(void)
{
    for (int i = 0; i < 25; i++)
        usleep(10000);
}

FRAME static void on_disk(void)
{
    static char block[1 << 16];
    int fd = open(path, O_WRONLY | O_CREAT | O_DSYNC, 0600);
    for (double end = now_seconds() + 0.2; now_seconds() < end;)
        if (pwrite(fd, block, sizeof(block), 0) < 0)
            exit(1);
    close(fd);
}

FRAME static void computing(void)
{
    spin(0.15);
}

FRAME static void timed(const char *name, void (*phase)(void))
{
    double start = now_seconds();
    phase();
    printf("%s %.0f\n", name, (now_seconds() - start) * 1e6);
}

FRAME static void *subject(void *unused)
{
    pthread_setname_np(pthread_self(), "subject");
    timed("on_lock", on_lock);
    timed("asleep", asleep);
    timed("on_disk", on_disk);
    timed("computing", computing);
    return unused;
}

int main(int argc, char **argv)
{
    path = argv[argc - 1];
    pthread_t thread;
    pthread_mutex_lock(&lock);
    pthread_create(&thread, NULL, subject, NULL);
    usleep(500000);
    pthread_mutex_unlock(&lock);
    return pthread_join(thread, NULL);
}
