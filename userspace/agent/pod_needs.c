#include "agent/pod_needs.h"

#include "base/host.h"
#include "stacks/pod_labels.h"

#include <fcntl.h>
#include <sys/stat.h>

/* kubelet gives a container both, but the variable only once it knows the API server's service. */
static bool is_in_pod(void)
{
    return g_getenv("KUBERNETES_SERVICE_HOST") || access("/dev/termination-log", F_OK) == 0;
}

/* Of @folder, or of where it would be made. */
static uint64_t mount_id(const char *folder)
{
    struct statx status = {0};
    g_autofree char *parent = g_path_get_dirname(folder);
    if (statx(AT_FDCWD, folder, 0, STATX_MNT_ID, &status) == 0 || g_str_equal(parent, folder))
        return status.stx_mnt_id;
    return mount_id(parent);
}

static void add(GArray *findings, const char *subject, const char *fault, const char *otherwise)
{
    struct finding finding = {subject, fault ? VERDICT_LIMITED : VERDICT_OK, ""};
    g_strlcpy(finding.text, fault ?: otherwise, sizeof(finding.text));
    g_array_append_val(findings, finding);
}

GArray *pod_needs_judge(const char *container_logs, const char *state_dir)
{
    GArray *findings = g_array_new(false, false, sizeof(struct finding));
    bool in_pod = is_in_pod();
    const char *folder = container_logs ?: CONTAINER_LOGS_DEFAULT;
    g_autoptr(GError) error = NULL;
    g_autofree char *no_names =
        pod_labels_check(folder, &error)
            ? NULL
            : g_strconcat(error->message,
                          in_pod ? "; mount the node's " CONTAINER_LOGS_DEFAULT " there" : "",
                          NULL);
    if (in_pod || container_logs || !g_error_matches(error, G_FILE_ERROR, G_FILE_ERROR_NOENT))
        add(findings, "pod names", no_names, folder);
    if (!in_pod)
        return findings;

    add(findings, "processes",
        host_shares_pids() ? NULL : "other pods' binaries cannot be read; set hostPID: true",
        "the node's are visible");
    g_autofree char *not_kept = g_strdup_printf(
        "the history in %s would go with this container; mount a folder of the node there",
        state_dir);
    add(findings, "history", mount_id(state_dir) == mount_id("/") ? not_kept : NULL, state_dir);
    return findings;
}
