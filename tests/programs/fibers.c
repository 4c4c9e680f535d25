/*
 * fibers [LINES]: a pipeline of fibers that format, parse and sort lines. Each switches straight to
 * the next from deep in its work, and is replaced by a new one now and then.
 */
#include "spin.h"

#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <ucontext.h>

enum {
    STAGES = 3,
    NUMBERS = 6,
    STACK_BYTES = 256 << 10,
    GUARD_BYTES = 64 << 10,
    LIFE_LINES = 16
};

static ucontext_t scheduler, stages[STAGES];
static char line[128];
static long numbers[NUMBERS], lines, sorted_lines;

FRAME static void hand_on(int stage, int depth)
{
    if (depth > 0)
        hand_on(stage, depth - 1);
    else
        swapcontext(&stages[stage], &stages[(stage + 1) % STAGES]);
}

static void format(void)
{
    for (int left = LIFE_LINES; left > 0 && lines > 0; left--, lines--) {
        for (int i = 0, at = 0; i < NUMBERS; i++)
            at += snprintf(line + at, sizeof(line) - at, "%ld ", lines * (i + 7919) % 1009);
        hand_on(0, left % 4);
    }
}

static void parse(void)
{
    for (;;) {
        char *rest = line;
        for (int i = 0; i < NUMBERS; i++)
            numbers[i] = strtol(rest, &rest, 10);
        hand_on(1, (int)(numbers[0] % 5));
    }
}

static int compare(const void *left, const void *right)
{
    return (int)(*(const long *)left - *(const long *)right);
}

static void sort(void)
{
    for (;;) {
        qsort(numbers, NUMBERS, sizeof(*numbers), compare);
        sorted_lines += numbers[0] <= numbers[NUMBERS - 1];
        hand_on(2, 0);
    }
}

FRAME static void hand_over(void)
{
    swapcontext(&scheduler, &stages[0]);
}

FRAME static void start(size_t stage, char *stack)
{
    void (*const work[STAGES])(void) = {format, parse, sort};
    getcontext(&stages[stage]);
    stages[stage].uc_stack = (stack_t){.ss_sp = stack, .ss_size = STACK_BYTES};
    stages[stage].uc_link = &scheduler;
    makecontext(&stages[stage], work[stage], 0);
}

int main(int argc, char **argv)
{
    long wanted = lines = argc > 1 ? strtol(argv[1], NULL, 10) : 20;
    char *stacks = mmap(NULL, (size_t)STAGES * STACK_BYTES, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    for (size_t i = 0; i < STAGES; i++)
        mprotect(stacks + i * STACK_BYTES, GUARD_BYTES, PROT_NONE);
    while (lines > 0) {
        for (size_t i = 0; i < STAGES; i++)
            start(i, stacks + i * STACK_BYTES);
        hand_over();
    }
    return sorted_lines != wanted;
}
