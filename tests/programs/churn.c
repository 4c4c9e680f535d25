/*
 * churn SECONDS LIBMAZE...: a fork storm. Each child loads and unloads mazes at the same address,
 * while a second thread maps, protects and unmaps memory. The mazes in use change over time.
 */
#include "spin.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

FRAME static void *remap(void *unused)
{
    size_t page = (size_t)getpagesize();
    for (;;) {
        char *area = mmap(NULL, 40 * page, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        for (size_t i = 0; i < 40; i += 2)
            mprotect(area + i * page, page, PROT_READ | PROT_EXEC);
        munmap(area, 40 * page);
        usleep(100);
    }
    return unused;
}

FRAME static void run_maze(const char *path)
{
    char name[32];
    snprintf(name, sizeof(name), "maze_%ld", strtol(strrchr(path, '-') + 1, NULL, 10));
    void *library = dlopen(path, RTLD_NOW);
    int (*entry)(int, char **) = library ? dlsym(library, name) : NULL;
    if (!entry)
        exit(1);
    char until[32];
    snprintf(until, sizeof(until), "%f", thread_cpu_seconds() + 0.002);
    entry(3, (char *[]){name, until, "6"});
    dlclose(library);
}

FRAME int main(int argc, char **argv)
{
    for (double end = now_seconds() + seconds_argument(argc, argv); now_seconds() < end;) {
        if (fork() == 0) {
            pthread_t thread;
            pthread_create(&thread, NULL, remap, NULL);
            for (long i = 0, first = (long)(now_seconds() * 4); i < 2; i++)
                run_maze(argv[2 + (first + i) % (argc - 2)]);
            _exit(0);
        }
        int status;
        if (wait(&status) < 0 || status)
            return 1;
    }
    return 0;
}
