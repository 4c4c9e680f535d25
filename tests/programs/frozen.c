/*
 * frozen FILE: freezes the file's file system. One thread then hangs in a page fault, and another
 * behind it with the lock on the mappings. Prints a line, and blocks too.
 */
#include <err.h>
#include <fcntl.h>
#include <linux/fs.h>
#include <pthread.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <unistd.h>

#define SETTLE_US 300000

static void *write_page(void *page)
{
    /* The fault may hold the lock on the mappings, which starting the next thread needs. */
    usleep(SETTLE_US);
    *(volatile char *)page = 1;
    return NULL;
}

static void *protect_page(void *page)
{
    usleep(2 * SETTLE_US);
    mprotect(page, 1, PROT_READ);
    return NULL;
}

int main(int argc, char **argv)
{
    int fd = open(argv[argc - 1], O_RDWR | O_CREAT, 0600);
    void *page = mmap(NULL, 1, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    /* No other page may fault once the mappings are locked. */
    if (page == MAP_FAILED || ftruncate(fd, 1) < 0 || mlockall(MCL_CURRENT) < 0 ||
        ioctl(fd, FIFREEZE, 0) < 0)
        err(1, "cannot freeze %s", argv[argc - 1]);

    pthread_t thread;
    pthread_create(&thread, NULL, write_page, page);
    pthread_create(&thread, NULL, protect_page, page);
    usleep(3 * SETTLE_US);
    return write(1, "ready\n", 6) < 0 || pause();
}
