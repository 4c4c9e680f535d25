/* What came of loading a mapped file, and what that means for the walks that reach it. */
#pragma once

#include "binaries/binary.h"
#include "tables/code_range.h"

struct load_result {
    struct binary *binary;
    GError *error;     /* why there is no binary */
    bool met_shortage; /* so @error is not the file's fault */
};

void load_result_clear(struct load_result *result);
/* Without a binary, a @shortage takes the place of the error. It may be NULL. */
void load_result_blame(struct load_result *result, const GError *shortage);
/* CODE_PENDING after a shortage. */
enum code_state load_result_state(const struct load_result *result);
