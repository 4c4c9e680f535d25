#include "stacks/pod_labels.h"

#include "base/text.h"
#include "profile/intern.h"
#include "stacks/cgroup_labels.h"
#include "stacks/pod_names.h"

#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/inotify.h>

#define MAX_SPARE_ENTRIES 8192

struct pod_labels {
    char *folder, *node;
    int events;        /* inotify; -1 until the folder has been seen */
    int failure;       /* the errno of the last listing, or 0 */
    bool complained;   /* of that */
    GHashTable *known; /* to struct pod_names; or to NULL, for a key that is being sought */
    unsigned room;     /* for keys that nobody seeks */
};

static void remember(struct pod_labels *pods, const char *key, const struct pod_names *names)
{
    if (!g_hash_table_contains(pods->known, key)) {
        if (!pods->room)
            return;
        pods->room--;
    }
    g_hash_table_insert(pods->known, g_strdup(key), g_memdup2(names, sizeof(*names)));
}

static void remember_pod(struct pod_labels *pods, const char *uid, struct pod_names names)
{
    *names.container = '\0';
    remember(pods, uid, &names);
}

static void read_link(struct pod_labels *pods, int folder, const char *file_name)
{
    struct pod_names names;
    if (!pod_names_of_log(file_name, &names))
        return;
    remember(pods, names.container_id, &names);
    char target[PATH_MAX];
    ssize_t length = readlinkat(folder, file_name, target, sizeof(target) - 1);
    target[MAX(length, 0)] = '\0';
    g_autofree char *uid = pod_uid_of_log(target);
    if (uid)
        remember_pod(pods, uid, names);
}

static void read_events(struct pod_labels *pods, int folder)
{
    _Alignas(struct inotify_event) char buffer[4096];
    for (ssize_t size; (size = read(pods->events, buffer, sizeof(buffer))) > 0;)
        for (const char *at = buffer; at < buffer + size;) {
            const struct inotify_event *event = (const void *)at;
            if (event->len)
                read_link(pods, folder, event->name);
            at += sizeof(*event) + event->len;
        }
}

static void read_folder(struct pod_labels *pods)
{
    pods->room = MAX_SPARE_ENTRIES;
    DIR *folder = opendir(pods->folder);
    pods->failure = folder ? 0 : errno;
    if (!folder)
        return;
    /* Each time, since the folder may have been made again. The listing does not depend on it. */
    if (pods->events < 0)
        pods->events = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
    inotify_add_watch(pods->events, pods->folder, IN_CREATE | IN_MOVED_TO);
    for (const struct dirent *entry; (entry = readdir(folder));)
        read_link(pods, dirfd(folder), entry->d_name);
    read_events(pods, dirfd(folder));
    closedir(folder);
}

bool pod_labels_check(const char *folder, GError **error)
{
    autofd int fd = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return fd >= 0 || fail_errno(error, "cannot read the pods' names in '%s'", folder);
}

static GHashTable *known_new(void)
{
    return g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
}

struct pod_labels *pod_labels_new(const char *folder, const char *node)
{
    struct pod_labels *pods = g_new(struct pod_labels, 1);
    *pods = (struct pod_labels){
        .folder = g_strdup(folder ?: CONTAINER_LOGS_DEFAULT),
        .node = g_strdup(node ?: g_get_host_name()),
        .events = -1,
        .known = known_new(),
    };
    read_folder(pods);
    return pods;
}

void pod_labels_free(struct pod_labels *pods)
{
    g_free(pods->folder);
    g_free(pods->node);
    fd_clear(&pods->events);
    g_hash_table_unref(pods->known);
    g_free(pods);
}

/* A container, or a pod's other cgroups, and the pod. Either may be NULL. */
struct place {
    char *container_id, *pod_uid;
};

static void place_free(void *data)
{
    struct place *place = data;
    g_free(place->container_id);
    g_free(place->pod_uid);
    g_free(place);
}

/*
 * The outermost pod and its container: what runs in there may name its own cgroups as it likes.
 * With no pod in the path, the innermost container.
 */
static struct place *place_of(const char *cgroup_path)
{
    struct place *place = g_new0(struct place, 1);
    g_auto(GStrv) folders = g_strsplit(cgroup_path, "/", 0);
    for (char **folder = folders; *folder && !(place->pod_uid && place->container_id); folder++) {
        if (!place->pod_uid && strstr(*folder, "pod") &&
            (place->pod_uid = pod_uid_of_cgroup(*folder)))
            g_clear_pointer(&place->container_id, g_free);
        char *id = cgroup_oci_container(*folder);
        if (id) {
            g_free(place->container_id);
            place->container_id = id;
        }
    }
    return place;
}

/* From each cgroup's path in @profile to its place. */
static GHashTable *find_places(const struct profile *profile)
{
    GHashTable *places = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, place_free);
    for (uint32_t set = 0; set < profile->label_sets->len; set++) {
        const char *path = labels_text(profile, set, LABEL_CGROUP);
        if (!g_hash_table_contains(places, path))
            g_hash_table_insert(places, g_strdup(path), place_of(path));
    }
    return places;
}

static const struct pod_names *look_up(GHashTable *known, const char *key)
{
    return key ? g_hash_table_lookup(known, key) : NULL;
}

static void seek(struct pod_labels *pods, GHashTable *old, const char *key)
{
    if (key)
        g_hash_table_insert(pods->known, g_strdup(key),
                            g_memdup2(look_up(old, key), sizeof(struct pod_names)));
}

static void renew(struct pod_labels *pods, GHashTable *places)
{
    g_autoptr(GHashTable) old = pods->known;
    g_autoptr(GList) all = g_hash_table_get_values(places);
    pods->known = known_new();
    for (GList *each = all; each; each = each->next) {
        const struct place *place = each->data;
        seek(pods, old, place->container_id);
        seek(pods, old, place->pod_uid);
    }
    read_folder(pods);
    for (GList *each = all; each; each = each->next) {
        const struct place *place = each->data;
        const struct pod_names *names = look_up(pods->known, place->container_id);
        /* A link that has gone has no target to give the UID. */
        if (names && place->pod_uid && !look_up(pods->known, place->pod_uid))
            remember_pod(pods, place->pod_uid, *names);
        if (place->pod_uid && pods->failure && !pods->complained) {
            notice("pods will have no names: cannot read %s: %s", pods->folder,
                   g_strerror(pods->failure));
            pods->complained = true;
        }
    }
}

static uint32_t extend_set(const struct pod_labels *pods, struct profile *profile, uint32_t set,
                           const struct pod_names *names)
{
    g_autofree char *workload = pod_workload(names->pod, pods->node);
    struct label added[] = {
        label_of_text(LABEL_NAMESPACE, profile_intern(profile, names->namespace)),
        label_of_text(LABEL_POD, profile_intern(profile, names->pod)),
        label_of_text(LABEL_WORKLOAD, profile_intern(profile, workload)),
        label_of_text(LABEL_CONTAINER_NAME, profile_intern(profile, names->container)),
    };
    struct label_span old = labels_in(profile, set);
    g_autoptr(GArray) labels = array_of(struct label);
    g_array_append_vals(labels, added, G_N_ELEMENTS(added));
    for (uint32_t i = 0; i < old.count; i++)
        if (!label_is_of_pod(old.at[i].key))
            g_array_append_val(labels, old.at[i]);
    struct profile_sample holder;
    labels_assign(profile, &holder, (struct label *)labels->data, labels->len);
    return holder.labels;
}

static bool replace_set(G_GNUC_UNUSED struct profile *profile, struct profile_sample *sample,
                        void *sets)
{
    sample->labels = ((const uint32_t *)sets)[sample->labels];
    return true;
}

void pod_labels_add(struct pod_labels *pods, struct profile *profile)
{
    g_autoptr(GHashTable) places = find_places(profile);
    renew(pods, places);
    uint32_t count = profile->label_sets->len;
    g_autofree uint32_t *sets = g_new(uint32_t, count);
    for (uint32_t set = 0; set < count; set++) {
        const struct place *place =
            g_hash_table_lookup(places, labels_text(profile, set, LABEL_CGROUP));
        const struct pod_names *names =
            look_up(pods->known, place->container_id) ?: look_up(pods->known, place->pod_uid);
        sets[set] = names ? extend_set(pods, profile, set, names) : set;
    }
    if (profile->label_sets->len > count)
        profile_edit_samples(profile, replace_set, sets);
}
