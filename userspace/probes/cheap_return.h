/*
 * The cheap places for a probe on a return instruction, which x86-64 single-steps.
 *
 * Jumps are emulated. If a jump or branch lies on every way to the return, with the result already
 * in a register, probes on those serve instead. Each is told which way the branch must go.
 */
#pragma once

#include "probes/body.h"
#include "probes/site.h"

/* Adds those to @sites, or else one at @ret itself. They have @cookie, completed. */
bool cheap_return_add(GArray *sites, const struct code *code, const struct body *body,
                      const struct operation *ret, union probe_cookie cookie);
