/* A deferred sample: the kernel side's record of it, and the rest of its walk. */
#pragma once

#include "sampler/files.h"
#include "stacks/unwinder.h"

/* The sample as far as the kernel side got. */
const struct sample_record *deferred_sample(const struct deferred_record *record);

/*
 * Walks on, into @finished. Returns NULL, or the file that the walk stopped at, which is pending or
 * has unread code there: then it is worth another try once that file is loaded. Unless it
 * @awaits_rules, unread code does not stop it.
 */
struct file *deferred_walk(const struct deferred_record *record, struct unwinder *unwinder,
                           struct files *files, bool awaits_rules, struct sample_record *finished);
