/*
 * The cheap place for a probe on a function's calls.
 *
 * The kernel emulates a few instructions, and single-steps the rest, which costs several times as
 * much, and over ten times in a virtual machine. An emulated one a little past the entry serves as
 * well if every call reaches it, nothing else does, and what the probe reads is still there.
 */
#pragma once

#include "bpf/probe_roles.h"
#include "probes/body.h"

/* What the probe reads. */
struct needs {
    unsigned arguments;  /* the first so many. The first of all may move to another register */
    bool return_address; /* where it was at the entry, for a return probe */
};

/*
 * That instruction, or else the first that bears a probe, or NULL. Sets past_entry_bytes and
 * value_reg in @cookie.
 */
const struct operation *cheap_place(struct code *code, const struct body *body, struct needs needs,
                                    union probe_cookie *cookie);
