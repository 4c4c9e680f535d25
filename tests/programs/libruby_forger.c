/* Spins with a forged execution context in place of the Ruby thread's own. For Ruby 3.1. */
#include <dlfcn.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define CONTEXT_WORDS 40
#define FRAME_WORDS 8
#define FRAMES 4000

enum {
    STACK,
    STACK_WORDS,
    INNERMOST_FRAME
};

static uint64_t context[CONTEXT_WORDS], frames[FRAMES][FRAME_WORDS];

void forge(void)
{
    uint64_t *volatile *current = dlsym(RTLD_DEFAULT, "ruby_current_ec");
    uint64_t *real = *current;
    memcpy(context, real, sizeof(context));
    context[STACK] = context[INNERMOST_FRAME] = (uintptr_t)frames;
    context[STACK_WORDS] = sizeof(frames) / 8;
    for (int i = 0; i < FRAMES; i++)
        memcpy(frames[i], (uint64_t *)real[INNERMOST_FRAME] + i % 3 * FRAME_WORDS, sizeof(*frames));

    *current = context;
    /* Too many frames; then wild pointers; then pointers to the wrong things. */
    for (int round = 0; round < 3; round++) {
        for (clock_t end = clock() + CLOCKS_PER_SEC / 10; clock() < end;)
            for (int i = 0; round && i < 100; i++)
                frames[i][random() % FRAME_WORDS] =
                    round == 1 ? (uint64_t)random() << 32 : (uintptr_t)&frames[i + 1][2];
    }
    *current = real;
}
