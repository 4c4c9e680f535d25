#include "stacks/cgroup_labels.h"

#include <string.h>

#define CONTAINER_ID_DIGITS 64

/*
 * An OCI runtime's folder is "ID", "RUNTIME-ID", "RUNTIME-ID.scope" or "SLICE:RUNTIME:ID". conmon
 * is a container's monitor, and runs outside it.
 */
char *cgroup_oci_container(const char *folder)
{
    size_t end = strlen(folder) - (g_str_has_suffix(folder, ".scope") ? strlen(".scope") : 0);
    if (end < CONTAINER_ID_DIGITS || strstr(folder, "-conmon-"))
        return NULL;
    const char *id = folder + end - CONTAINER_ID_DIGITS;
    if (strspn(id, "0123456789abcdef") != CONTAINER_ID_DIGITS ||
        (id > folder && !strchr("-:", id[-1])))
        return NULL;
    return g_strndup(id, CONTAINER_ID_DIGITS);
}

static char *named_container(const char *parent, const char *folder)
{
    static const struct {
        const char *prefix, *suffix;
    } forms[] = {{"lxc.payload.", ""}, {"systemd-nspawn@", ".service"}, {"machine-", ".scope"}};

    if (g_str_equal(parent, "lxc") || g_str_equal(parent, "lxc.payload"))
        return g_strdup(folder);
    for (size_t i = 0; i < G_N_ELEMENTS(forms); i++) {
        if (!g_str_has_prefix(folder, forms[i].prefix))
            continue;
        const char *rest = folder + strlen(forms[i].prefix);
        if (!g_str_has_suffix(rest, forms[i].suffix))
            continue;
        g_autoptr(GString) name =
            g_string_new_len(rest, (gssize)(strlen(rest) - strlen(forms[i].suffix)));
        g_string_replace(name, "\\x2d", "-", 0); /* as systemd escapes it */
        return g_strdup(name->str);
    }
    return NULL;
}

void cgroup_labels_set(struct profile *profile, const char *cgroup_path,
                       struct label labels[CGROUP_LABEL_COUNT])
{
    g_auto(GStrv) folders = g_strsplit(cgroup_path, "/", 0);
    const char *unit = "";
    g_autofree char *container = NULL;
    for (size_t i = 0; folders[i]; i++) {
        const char *folder = folders[i];
        if (!container &&
            (g_str_has_suffix(folder, ".service") || g_str_has_suffix(folder, ".scope")))
            unit = folder;
        char *inner =
            cgroup_oci_container(folder) ?: named_container(i ? folders[i - 1] : "", folder);
        if (inner) {
            g_free(container);
            container = inner;
        }
    }
    labels[0] = label_of_text(LABEL_CGROUP, profile_intern(profile, cgroup_path));
    labels[1] = label_of_text(LABEL_UNIT, profile_intern(profile, unit));
    labels[2] = label_of_text(LABEL_CONTAINER, profile_intern(profile, container));
}
