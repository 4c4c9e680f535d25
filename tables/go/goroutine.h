/* What is read of Go's record of a goroutine. */
#pragma once

/* Offsets in runtime.g that have not changed since Go 1.18. */
enum {
    GO_G_STACK_HIGH = 8,
    GO_G_M = 48,
    GO_G_SCHED_SP = 56,
    GO_G_SCHED_PC = 64,
};
