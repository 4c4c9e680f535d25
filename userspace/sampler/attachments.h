/*
 * One process's probes: the files that it is to have them in, and the descriptors that hold them.
 *
 * In a heap profile they are named uprobes, which a child has from its first instruction. Such a
 * child shares its parent's *lineage*: the events that were made inheritable in some ancestor, and
 * that stay open while any heir runs. It also gets events of its own, which are cheap, since the
 * breakpoints are there. The kernel cannot take a lineage from one heir, so when one must lose its
 * probes the lineage is revoked, and each of the others starts a new one.
 */
#pragma once

#include "sampler/probed_files.h"

/* What all processes are attached with. */
struct attacher {
    struct uprobe_program program;
    struct uprobe_closer *closer;
    struct uprobe_group *group; /* NULL unless probes are to be inherited */
};

struct attachments;

struct attachments *attachments_new(const struct attacher *attacher, pid_t pid);
/* For a process that has ended, or at the end of the recording. */
void attachments_free(struct attachments *attachments);

/* Notes that the process maps @file, or may soon. True if it has no probes there yet. */
bool attachments_want(struct attachments *attachments, struct probed_file *file);
/* Forgets which files it maps. Their probes stay, since it or a child may map them again. */
void attachments_unmap_all(struct attachments *attachments);
bool attachments_map(const struct attachments *attachments, const struct probed_file *file);
/* Wants what @parent does. False if the child, forked at that kernel time, lacks some probe. */
bool attachments_inherit(struct attachments *child, const struct attachments *parent,
                         uint64_t forked_ns);

bool attachments_are_due(const struct attachments *attachments);
/* Attaches what is due. On failure, errno is ESRCH if the process has gone. */
bool attachments_complete(struct attachments *attachments, GError **error);

/*
 * Opens its own events anew. At each hit, the kernel searches all the target's events for one of
 * this process, newest first, and every thread has one.
 */
void attachments_renew(struct attachments *attachments);
/* For a process that was not forking while it was attached. */
void attachments_settle(struct attachments *attachments);

/* Whatever has inherited its probes is to lose them, unless it completes its attachments. */
void attachments_revoke(struct attachments *attachments);
/* Takes out its probes in @file, or in every file if that is NULL, and revokes them. */
void attachments_drop(struct attachments *attachments, const struct probed_file *file);
