/* heap_pairs malloc|new PAIRS: prints the nanoseconds of CPU time that each pair took. */
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <ctime>
#include <unistd.h>

static void *volatile block;

int main(int, char **argv)
{
    bool by_new = !strcmp(argv[1], "new");
    long pairs = atol(argv[2]);
    sleep(1); /* until a profiler has found the allocator */
    clock_t start = clock();
    for (long i = 0; i < pairs; i++) {
        block = by_new ? operator new(64) : malloc(64);
        if (by_new)
            operator delete(block);
        else
            free(block);
    }
    printf("%.1f\n", (double)(clock() - start) * 1e9 / CLOCKS_PER_SEC / (double)pairs);
}
