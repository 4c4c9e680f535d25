/*
 * What a uprobe does when it is hit. A uprobe's cookie is a set of these, done in this order.
 *
 * A function's first instruction also runs when the function jumps back to it, which is no call.
 * So such a jump leaves a mark, and the probe at the entry takes the mark instead of counting.
 * Where the jump may go elsewhere, a probe there takes the mark too.
 */
#pragma once

enum probe_role {
    PROBE_TAKES_MARK = 1,
    PROBE_COUNTS = 2, /* unless it took a mark */
    PROBE_LEAVES_MARK = 4,
};

/* Above the roles: the bytes that the instruction pushes on its way to the entry. */
#define PROBE_PUSH_SHIFT 8
