/*
 * Allocates in every way, and keeps its own books. It is C and C++. For each caller it prints
 *     NAME ALLOCATED_BYTES LIVE_BYTES
 *
 *     ledger ROUNDS [throw]     every function of the family, in this thread and others
 *     ledger ROUNDS fork        forks after one line of input
 *     ledger ROUNDS hoard       more live blocks than a profile samples densely
 *     ledger ROUNDS loop        allocates until its input ends
 */
#include <fcntl.h>
#include <malloc.h>
#include <poll.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#ifdef __cplusplus
#include <new>
#define PLAIN_NAME extern "C" __attribute__((noipa))
#else
#define PLAIN_NAME __attribute__((noipa))
#endif
#define CALLER PLAIN_NAME void

static size_t rounds, page;
static void *volatile sink;
static volatile size_t too_much = SIZE_MAX / 4;

static void tell(const char *name, size_t allocated, size_t live)
{
    /* printf and dprintf would allocate. */
    char line[128];
    if (write(STDOUT_FILENO, line, (size_t)sprintf(line, "%s %zu %zu\n", name, allocated, live)) <
        0)
        abort();
}

/* Keeps one block in four. */
#define FAMILY_MEMBER(name, bytes, allocate, release) \
    CALLER name(void)                                 \
    {                                                 \
        size_t live = 0;                              \
        for (size_t i = 0; i < rounds; i++) {         \
            void *block = sink = (allocate);          \
            if (i % 4)                                \
                release;                              \
            else                                      \
                live += (bytes);                      \
        }                                             \
        tell(#name, rounds *(bytes), live);           \
    }

static inline __attribute__((always_inline)) void *aligned_by_posix(size_t size)
{
    void *block;
    return posix_memalign(&block, 256, size) ? NULL : block;
}

FAMILY_MEMBER(by_malloc, 1000, malloc(1000), free(block))
FAMILY_MEMBER(by_large_malloc, 300000, malloc(300000), free(block))
FAMILY_MEMBER(by_calloc, 2100, calloc(7, 300), free(block))
FAMILY_MEMBER(by_memalign, 900, memalign(128, 900), free(block))
FAMILY_MEMBER(by_aligned_alloc, 1280, aligned_alloc(128, 1280), free(block))
FAMILY_MEMBER(by_posix_memalign, 700, aligned_by_posix(700), free(block))
FAMILY_MEMBER(by_valloc, 3000, valloc(3000), free(block))
FAMILY_MEMBER(by_realloc_of_null, 800, realloc(NULL, 800), free(block))
FAMILY_MEMBER(by_reallocarray, 1500, reallocarray(NULL, 5, 300), free(block))
#ifdef __cplusplus
FAMILY_MEMBER(by_new, 600, operator new(600), operator delete(block, 600))
FAMILY_MEMBER(by_large_new, 400000, operator new[](400000), operator delete[](block))
FAMILY_MEMBER(by_nothrow_new, 650, operator new(650, std::nothrow), operator delete(block))
FAMILY_MEMBER(
    by_aligned_new,
    1024, operator new(1024, std::align_val_t(256)), operator delete(block, std::align_val_t(256)))

/* A return probe on `operator new` would end the program here. */
CALLER by_throwing_new(void)
{
    try {
        sink = operator new(too_much);
        abort();
    } catch (const std::bad_alloc &) {
        sink = NULL;
    }
}
#endif

CALLER before_resizing(void **block)
{
    *block = malloc(500);
}

CALLER by_resizing(void)
{
    for (size_t i = 0; i < rounds; i++) {
        void *block;
        before_resizing(&block);
        sink = realloc(realloc(block, 2000), 5000);
    }
    tell("before_resizing", rounds * 500, 0);
    tell("by_resizing", rounds * 7000, rounds * 5000);
}

CALLER before_failing(void **block)
{
    *block = malloc(750);
}

CALLER by_failing(void)
{
    for (size_t i = 0; i < rounds; i++) {
        void *block;
        before_failing(&block);
        if (realloc(block, too_much) || (sink = malloc(too_much)))
            abort();
    }
    tell("before_failing", rounds * 750, rounds * 750);
    tell("by_failing", 0, 0);
}

PLAIN_NAME void *for_another_thread(void *blocks)
{
    for (size_t i = 0; i < rounds; i++)
        ((void **)blocks)[i] = malloc(1100);
    return NULL;
}

static void across_threads(void)
{
    enum {
        THREADS = 3
    };
    pthread_t threads[THREADS];
    void **blocks = (void **)calloc(THREADS * rounds, sizeof(*blocks));
    for (size_t i = 0; i < THREADS; i++)
        pthread_create(&threads[i], NULL, for_another_thread, blocks + i * rounds);
    for (size_t i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    for (size_t i = rounds; i < THREADS * rounds; i++)
        free(blocks[i]);
    tell("for_another_thread", THREADS * rounds * 1100, rounds * 1100);
}

#define MAP(at, pages, protection, flags) \
    (char *)mmap(at, (pages)*page, protection, MAP_PRIVATE | MAP_ANONYMOUS | (flags), -1, 0)

CALLER by_mremap(char *old)
{
    sink = mremap(old, 2 * page, 30 * page, MREMAP_MAYMOVE);
    tell("by_mremap", 30 * page, 30 * page);
}

CALLER by_mmap(void)
{
    munmap(MAP(NULL, 5, PROT_WRITE, 0), 5 * page);
    char *holed = MAP(NULL, 10, PROT_WRITE, 0);
    munmap(holed + 3 * page, 2 * page);
    sink = MAP(holed + 9 * page, 1, PROT_NONE, MAP_FIXED);
    sink = MAP(NULL, 100, PROT_NONE, 0);
    by_mremap(MAP(NULL, 2, PROT_WRITE, 0));
    void *file = mmap(NULL, page, PROT_READ, MAP_PRIVATE, open("/proc/self/exe", O_RDONLY), 0);
    sink = mremap(file, page, 2 * page, MREMAP_MAYMOVE);
    tell("by_mmap", 17 * page, 7 * page);
}

static void await_line(void)
{
    for (char byte = 0; byte != '\n' && read(STDIN_FILENO, &byte, 1) == 1;)
        ;
}

FAMILY_MEMBER(in_child, 1300, malloc(1300), free(block))

CALLER before_fork(void **blocks)
{
    for (size_t i = 0; i < rounds; i++)
        blocks[i] = malloc(400);
    tell("before_fork", rounds * 400, rounds * 400);
}

/* The child frees its copies of its parent's blocks, which stay live in the parent. */
static void across_fork(void)
{
    await_line();
    void **blocks = (void **)calloc(rounds, sizeof(*blocks));
    before_fork(blocks);
    if (fork() == 0) {
        for (size_t i = 0; i < rounds; i++)
            free(blocks[i]);
        in_child();
        _exit(0);
    }
    wait(NULL);
}

/* It pauses, so that a busy machine still drains the samples. */
#define HOARDER(name)                          \
    CALLER name(void)                          \
    {                                          \
        for (size_t i = 0; i < rounds; i++) {  \
            sink = malloc(24);                 \
            if (i % 2048 == 0)                 \
                usleep(10000);                 \
        }                                      \
        tell(#name, rounds * 24, rounds * 24); \
    }
HOARDER(hoard_first)
HOARDER(hoard_later)

static void loop(void)
{
    dprintf(STDOUT_FILENO, "looping\n");
    for (struct pollfd input = {STDIN_FILENO, POLLIN, 0}; poll(&input, 1, 0) == 0;)
        for (size_t i = 0; i < rounds; i++)
            free(sink = realloc(malloc(100), 200000));
}

static void whole_family(bool throws __attribute__((unused)))
{
    by_malloc(), by_large_malloc(), by_calloc(), by_memalign(), by_aligned_alloc();
    by_posix_memalign(), by_valloc(), by_realloc_of_null(), by_reallocarray();
#ifdef __cplusplus
    if (throws)
        by_throwing_new();
    by_new(), by_large_new(), by_nothrow_new(), by_aligned_new();
#endif
    by_resizing(), by_failing(), across_threads(), by_mmap();
}

int main(int argc, char **argv)
{
    rounds = strtoul(argv[1], NULL, 10);
    page = (size_t)getpagesize();
    const char *way = argc > 2 ? argv[2] : "";
    if (!strcmp(way, "fork"))
        across_fork();
    else if (!strcmp(way, "hoard"))
        hoard_first(), hoard_later();
    else if (!strcmp(way, "loop"))
        loop();
    else
        whole_family(!strcmp(way, "throw"));
}
