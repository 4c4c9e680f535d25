/*
 * counted N: does countable things a known number of times. often() calls target() 3N times and
 * seldom() calls it N times, and other() once; touch_pages() faults in 1,000 pages; ask_parent()
 * calls getppid 500 times.
 */
#include "spin.h"

#include <sys/mman.h>
#include <unistd.h>

FRAME void target(void)
{
    __asm__ volatile("");
}

FRAME void other(void)
{
    __asm__ volatile("");
}

FRAME static void often(long count)
{
    for (long i = 0; i < 3 * count; i++)
        target();
}

FRAME static void seldom(long count)
{
    for (long i = 0; i < count; i++)
        target();
    other();
}

FRAME static void touch_pages(volatile char *pages, size_t page_size)
{
    for (size_t i = 0; i < 1000; i++)
        pages[i * page_size] = 1;
}

FRAME static void ask_parent(void)
{
    for (int i = 0; i < 500; i++)
        getppid();
}

FRAME int main(int argc, char **argv)
{
    long count = strtol(argv[argc - 1], NULL, 10);
    size_t page_size = (size_t)getpagesize();
    char *pages = mmap(NULL, 1000 * page_size, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    madvise(pages, 1000 * page_size, MADV_NOHUGEPAGE);
    often(count);
    seldom(count);
    touch_pages(pages, page_size);
    ask_parent();
    return 0;
}
