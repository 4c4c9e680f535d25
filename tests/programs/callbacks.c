/* callbacks [SECONDS]: two threads spin for that long each, in functions that libc calls back. */
#include "spin.h"

#include <pthread.h>
#include <search.h>

static double seconds;

FRAME static int compare(const void *left, const void *right)
{
    spin(seconds);
    return *(const int *)left - *(const int *)right;
}

FRAME static void *sorter(void *unused)
{
    int numbers[] = {2, 1};
    qsort(numbers, 2, sizeof(*numbers), compare);
    return unused;
}

FRAME static void searcher(void)
{
    int numbers[] = {1}, key = 2;
    size_t count = 1;
    lfind(&key, numbers, &count, sizeof(key), compare);
}

FRAME int main(int argc, char **argv)
{
    seconds = seconds_argument(argc, argv);
    pthread_t thread;
    pthread_create(&thread, NULL, sorter, NULL);
    searcher();
    return pthread_join(thread, NULL);
}
