/* A request loop for slowdown.py. A request looks rows up in a table of 4 MB, and formats them. */
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum {
    ROWS = 1 << 19,
    LOOKUPS = 100,
    LAYERS = 20,
    MAX_REQUESTS = 1 << 22
};

static long table[ROWS], latencies_ns[MAX_REQUESTS];
static unsigned long seed = 1;

static long now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000000 + now.tv_nsec;
}

static int compare(const void *left, const void *right)
{
    return (int)(*(const long *)left - *(const long *)right);
}

__attribute__((noinline)) static long handle(int layers)
{
    if (layers > 0)
        return handle(layers - 1) * 3 % 1009;
    long size = 0;
    for (int i = 0; i < LOOKUPS; i++) {
        char text[32];
        seed = seed * 6364136223846793005UL + 1;
        long key = (long)(seed >> 33) % ROWS;
        const long *row = bsearch(&key, table, ROWS, sizeof(key), compare);
        size += snprintf(text, sizeof(text), "{\"id\": %ld}", *row);
    }
    return size;
}

int main(void)
{
    for (long i = 0; i < ROWS; i++)
        table[i] = i;
    for (char line[32]; fgets(line, sizeof(line), stdin);) {
        long count = 0, last = now_ns(), end = last + strtol(line, NULL, 10);
        for (; last < end && count < MAX_REQUESTS; last += latencies_ns[count++]) {
            seed += handle(LAYERS);
            latencies_ns[count] = now_ns() - last;
        }
        for (long i = 0; i < count; i++)
            printf("%ld ", latencies_ns[i]);
        puts("");
        fflush(stdout);
    }
    return 0;
}
