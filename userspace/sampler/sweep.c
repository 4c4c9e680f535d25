#include "sampler/sweep.h"

/* Passes go on while the stacks that are left get longer, and a few times more. */
#define MAX_VAIN_PASSES 6
#define LONGEST_US (5 * G_TIME_SPAN_SECOND)
/* For a process that is changing its mappings. It doubles with each vain pass. */
#define FIRST_PAUSE_US 500

void sweep_waits(struct program *program, uint64_t until_ns, const struct sweep_hooks *hooks)
{
    struct shared_state *shared = program->shared;
    int64_t deadline_us = g_get_monotonic_time() + LONGEST_US;
    shared->sweep_until_ns = until_ns;
    program_sweep_hidden(program);
    for (uint64_t vain_passes = 0, progress = 0;; progress = shared->sweep_progress) {
        shared->sweep_skipped = shared->sweep_progress = 0;
        shared->last_pass = vain_passes == MAX_VAIN_PASSES || g_get_monotonic_time() > deadline_us;
        program_pass(program, PASS_SWEEP_WAITS, hooks->pace, hooks->context, NULL);
        if (!shared->sweep_skipped)
            return;
        if (shared->sweep_progress == progress)
            g_usleep(FIRST_PAUSE_US << vain_passes++);
        hooks->settle(hooks->context);
    }
}
