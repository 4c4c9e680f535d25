/*
 * gauntlet [ROUNDS [spawn]]: goes through every way in which a C program gains or loses a frame,
 * and calls checkpoint() in each. The oracle steps through it.
 */
#include "spin.h"

#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>
#ifdef __GLIBC__
#include <ucontext.h>
#endif

#define SIDE_STACK_BYTES (64 << 10)
#define USE(pointer) __asm__ volatile("" : : "r"(pointer) : "memory")

static volatile int sink;
static sigjmp_buf escape;

FRAME static void checkpoint(void)
{
    sink++;
}

FRAME static int compare(const void *left, const void *right)
{
    checkpoint();
    return *(const int *)left - *(const int *)right;
}

FRAME static void library_calls(int round)
{
    int numbers[] = {round, 7, 3, 9, 1};
    char text[64];
    qsort(numbers, 5, sizeof(int), compare);
    snprintf(text, sizeof(text), "%d %s %g", numbers[0], "x", thread_cpu_seconds());
    char *copy = strdup(text);
    USE(copy);
    free(copy);
}

FRAME static int recurse(int depth)
{
    switch (depth % 7) {
    case 0:
        checkpoint();
        return depth ? recurse(depth - 1) + 1 : 0;
    case 1:
        return recurse(depth - 1) * 3;
    case 2:
        return recurse(depth - 1) ^ sink;
    case 3:
        return sink + recurse(depth - 2);
    case 4:
        return recurse(depth - 1) / 5;
    default:
        return depth - recurse(depth - 1);
    }
}

FRAME static void realigned(int count)
{
    _Alignas(64) char aligned[64];
    char varying[count];
    USE(aligned);
    USE(varying);
    checkpoint();
}

FRAME static void wide(void)
{
    char bytes[70000];
    USE(bytes);
    realigned(sink % 100 + 1);
}

FRAME __attribute__((noreturn)) static void jump_out(void)
{
    checkpoint();
    siglongjmp(escape, 1);
}

FRAME static void ends_in_call(void)
{
    jump_out();
}

#ifdef __x86_64__
/* As Ruby raises an exception. */
FRAME static void jump_lightly(void **buffer)
{
    __builtin_longjmp(buffer, 1);
}

FRAME static void light_jumps(void)
{
    void *buffer[5];
    USE(__builtin_frame_address(0)); /* so that the jump leaves a plausible frame */
    if (!__builtin_setjmp(buffer))
        jump_lightly(buffer);
    checkpoint();
}

#endif

FRAME static void handler(int signal)
{
    checkpoint();
    if (signal == SIGUSR2)
        jump_out();
}

FRAME static void signals(void)
{
    static char side_stack[SIDE_STACK_BYTES];
    sigaltstack(&(stack_t){.ss_sp = side_stack, .ss_size = sizeof(side_stack)}, NULL);
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = handler}, NULL);
    sigaction(SIGUSR2, &(struct sigaction){.sa_handler = handler}, NULL);
    raise(SIGUSR1);
    if (!sigsetjmp(escape, 1))
        raise(SIGUSR2);
    if (!sigsetjmp(escape, 0))
        ends_in_call();
}

FRAME static void *thread_main(void *argument)
{
    checkpoint();
    return argument;
}

FRAME static void children(char *program)
{
    pthread_t thread;
    pthread_create(&thread, NULL, thread_main, NULL);
    pthread_join(thread, NULL);

    if (fork() == 0)
        _exit(0);
    if (vfork() == 0) /* NOLINT: this is the call under test */
        _exit(0);
    pid_t pid;
    if (program)
        posix_spawn(&pid, program, NULL, NULL, (char *[]){program, "0", NULL}, environ);
    while (wait(NULL) > 0)
        ;
}

#ifdef __GLIBC__
static ucontext_t scheduler, fiber;

FRAME static void fiber_main(void)
{
    checkpoint();
    swapcontext(&fiber, &scheduler);
    checkpoint();
}

FRAME static void fibers(void)
{
    void *stack =
        mmap(NULL, SIDE_STACK_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    getcontext(&fiber);
    fiber.uc_stack = (stack_t){.ss_sp = stack, .ss_size = SIDE_STACK_BYTES};
    fiber.uc_link = &scheduler;
    makecontext(&fiber, fiber_main, 0);
    swapcontext(&scheduler, &fiber);
    swapcontext(&scheduler, &fiber);
    munmap(stack, SIDE_STACK_BYTES);
}
#endif

FRAME int main(int argc, char **argv)
{
    int rounds = argc > 1 ? (int)strtol(argv[1], NULL, 10) : 1;
    for (int round = 0; round < rounds; round++) {
        library_calls(round);
        sink = recurse(15 + round % 20) & 0xff;
        wide();
        /* The rest is the C library's code, which is the same whatever compiled this file. */
        if (round % 32 != 0)
            continue;
        signals();
#ifdef __x86_64__
        light_jumps();
#endif
        children(round == 0 && argc > 2 ? argv[0] : NULL);
#ifdef __GLIBC__
        fibers();
#endif
    }
    return 0;
}
