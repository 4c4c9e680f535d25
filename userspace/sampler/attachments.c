#include "sampler/attachments.h"

#include "sampler/clock.h"

/* A fork copies its parent's events up to this long before we are told of it. */
#define FORKING_NS 20000000

struct lineage {
    GArray *fds;
    struct uprobe_closer *closer;
    uint64_t opened_ns; /* INT64_MAX if some thread lacks it, so that no child is sure to have it */
    bool is_revoked;
    struct lineage *earlier; /* one that its first process may have inherited, or NULL */
};

struct attachment {
    struct probed_file *file;
    GArray *fds;
    struct lineage *lineage;
    bool is_attached, is_heir, is_mapped;
};

struct attachments {
    const struct attacher *attacher;
    pid_t pid;
    int apart_fd;
    GArray *files; /* struct attachment */
};

#define FOR_EACH_ATTACHMENT(attachments, each)                                               \
    for (struct attachment *each = (void *)(attachments)->files->data; /* NOLINT */          \
         (each) <                                                                            \
         &g_array_index((attachments)->files, struct attachment, (attachments)->files->len); \
         (each)++)

static void end_lineage(void *data)
{
    struct lineage *lineage = data;
    uprobe_closer_take(lineage->closer, lineage->fds);
    g_array_unref(lineage->fds);
    if (lineage->earlier)
        g_rc_box_release_full(lineage->earlier, end_lineage);
}

static bool is_revoked(const struct lineage *lineage)
{
    while (lineage && !lineage->is_revoked)
        lineage = lineage->earlier;
    return lineage;
}

static void revoke_lineage(struct lineage *lineage)
{
    for (; lineage; lineage = lineage->earlier)
        lineage->is_revoked = true;
}

static void clear(const struct attachments *attachments, struct attachment *attachment)
{
    uprobe_closer_take(attachments->attacher->closer, attachment->fds);
    g_array_unref(attachment->fds);
    if (attachment->lineage)
        g_rc_box_release_full(attachment->lineage, end_lineage);
}

struct attachments *attachments_new(const struct attacher *attacher, pid_t pid)
{
    struct attachments *attachments = g_new(struct attachments, 1);
    *attachments =
        (struct attachments){attacher, pid, attacher->group ? named_uprobes_set_apart(pid) : -1,
                             g_array_sized_new(false, false, sizeof(struct attachment), 1)};
    return attachments;
}

void attachments_free(struct attachments *attachments)
{
    FOR_EACH_ATTACHMENT(attachments, each)
    {
        clear(attachments, each);
    }
    fd_clear(&attachments->apart_fd);
    g_array_unref(attachments->files);
    g_free(attachments);
}

static struct attachment *find(const struct attachments *attachments,
                               const struct probed_file *file)
{
    FOR_EACH_ATTACHMENT(attachments, each)
    {
        if (each->file == file)
            return each;
    }
    return NULL;
}

bool attachments_want(struct attachments *attachments, struct probed_file *file)
{
    struct attachment *known = find(attachments, file);
    if (known)
        known->is_mapped = true;
    else if (has_sites(file))
        g_array_append_val(attachments->files,
                           ((struct attachment){file, fds_new(), .is_mapped = true}));
    return !known && has_sites(file);
}

void attachments_unmap_all(struct attachments *attachments)
{
    FOR_EACH_ATTACHMENT(attachments, each)
    {
        each->is_mapped = false;
    }
}

bool attachments_map(const struct attachments *attachments, const struct probed_file *file)
{
    const struct attachment *known = find(attachments, file);
    return known && known->is_mapped;
}

bool attachments_inherit(struct attachments *child, const struct attachments *parent,
                         uint64_t forked_ns)
{
    bool has_all = true;
    FOR_EACH_ATTACHMENT(parent, each)
    {
        struct lineage *lineage = each->lineage;
        struct attachment copy = {
            each->file,
            fds_new(),
            lineage ? g_rc_box_acquire(lineage) : NULL,
            .is_heir = lineage && each->is_heir && forked_ns > lineage->opened_ns + FORKING_NS,
            .is_mapped = each->is_mapped,
        };
        g_array_append_val(child->files, copy);
        has_all &= !each->is_mapped || (lineage && forked_ns > lineage->opened_ns);
    }
    return has_all;
}

static bool lacks_lineage(const struct attachments *attachments, const struct attachment *each)
{
    return attachments->attacher->group && (!each->is_heir || is_revoked(each->lineage));
}

bool attachments_are_due(const struct attachments *attachments)
{
    FOR_EACH_ATTACHMENT(attachments, each)
    {
        if (!each->is_attached || lacks_lineage(attachments, each))
            return true;
    }
    return false;
}

static bool attach(const struct attachments *attachments, struct attachment *attachment,
                   GError **error)
{
    const struct attacher *attacher = attachments->attacher;
    struct probed_file *file = attachment->file;
    struct uprobe_request request = probed_file_request(file, attacher->program);
    attachment->is_attached = true;

    if (!attacher->group) {
        request.pid = attachments->pid;
        request.phase = file->is_wide ? PHASE_NARROWED : PHASE_ALWAYS;
        return uprobes_attach(&request, attachment->fds, error);
    }
    if (!file->named && !(file->named = named_uprobes_define(attacher->group, &request, error))) {
        errno = 0; /* if a process has gone, it is the janitor */
        return false;
    }
    /* Its first thread may have ended before the others, whose lineage then does the work. */
    g_autoptr(GError) cause = NULL;
    return named_uprobes_open(file->named, attachments->pid, attachment->fds, &cause) ||
           errno == ESRCH || fail(error, "%s", cause->message);
}

static bool start_lineage(const struct attachments *attachments, struct attachment *attachment,
                          GError **error)
{
    struct lineage *lineage = g_rc_box_new(struct lineage);
    *lineage =
        (struct lineage){fds_new(), attachments->attacher->closer, .earlier = attachment->lineage};
    bool has_every_thread;
    bool is_open = named_uprobes_bequeath(attachment->file->named, attachments->pid, lineage->fds,
                                          &has_every_thread, error);
    lineage->opened_ns = (uint64_t)(has_every_thread ? kernel_clock_ns() : INT64_MAX);
    if (is_revoked(lineage->earlier))
        g_rc_box_release_full(g_steal_pointer(&lineage->earlier), end_lineage);
    attachment->lineage = lineage;
    attachment->is_heir = true;
    return is_open;
}

bool attachments_complete(struct attachments *attachments, GError **error)
{
    FOR_EACH_ATTACHMENT(attachments, each)
    {
        if (each->is_attached && !lacks_lineage(attachments, each))
            continue;
        errno = 0;
        if (!probed_file_is_intact(each->file)) {
            if (each->is_mapped)
                return fail(error, FILE_OVERWRITTEN);
        } else if ((!each->is_attached && !attach(attachments, each, error)) ||
                   (lacks_lineage(attachments, each) && !start_lineage(attachments, each, error))) {
            return false;
        }
    }
    return true;
}

void attachments_renew(struct attachments *attachments)
{
    FOR_EACH_ATTACHMENT(attachments, each)
    {
        if (!each->is_attached || !each->is_mapped || !each->file->named)
            continue;
        g_autoptr(GArray) unwanted = fds_new();
        if (named_uprobes_open(each->file->named, attachments->pid, unwanted, NULL)) {
            GArray *old = each->fds;
            each->fds = unwanted;
            unwanted = old;
        }
        uprobe_closer_take(attachments->attacher->closer, unwanted);
    }
}

void attachments_settle(struct attachments *attachments)
{
    FOR_EACH_ATTACHMENT(attachments, each)
    {
        if (each->lineage)
            each->lineage->opened_ns = 0;
    }
}

void attachments_revoke(struct attachments *attachments)
{
    FOR_EACH_ATTACHMENT(attachments, each)
    {
        revoke_lineage(each->lineage);
    }
}

void attachments_drop(struct attachments *attachments, const struct probed_file *file)
{
    for (guint i = attachments->files->len; i-- > 0;) {
        struct attachment *each = &g_array_index(attachments->files, struct attachment, i);
        if (file && each->file != file)
            continue;
        revoke_lineage(each->lineage);
        clear(attachments, each);
        g_array_remove_index(attachments->files, i);
    }
}
