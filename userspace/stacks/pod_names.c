#include "stacks/pod_names.h"

#include <glib.h>
#include <string.h>

#define DNS_LABEL "[a-z0-9][-a-z0-9]{0,62}"
/* A static pod's is a hash. systemd's names have '_' for each '-'. */
#define UID "([0-9a-f]{32}|[0-9a-f]{8}(?:[-_][0-9a-f]{4}){3}[-_][0-9a-f]{12})"
/* What the API server adds to make a name unique. It has no vowels, so it is seldom a word. */
#define RANDOM "[bcdfghjklmnpqrstvwxz24-9]{5}"
/* A ReplicaSet's hash is a 32-bit number in decimal, with these for its ten digits. */
#define HASH_DIGIT "[4-9bcdf]"
/* A CronJob adds the minutes since 1970, and an indexed Job the index. */
#define JOB_NUMBERS "(?:-[0-9]{8})?(?:-[0-9]+)?"

enum form {
    FORM_LOG,
    FORM_LOG_TARGET,
    FORM_CGROUP,
    FORM_GENERATED,
    FORM_GENERATED_AND_CUT,
    FORM_ORDINAL,
    FORM_COUNT,
};

static const char *const patterns[FORM_COUNT] = {
    [FORM_LOG] =
        "^([a-z0-9][-.a-z0-9]{0,252})_(" DNS_LABEL ")_(" DNS_LABEL ")-([0-9a-f]{1,64})\\.log$",
    [FORM_LOG_TARGET] = "_" UID "/[^/]+/[^/]+$",
    [FORM_CGROUP] = "(?:^|-)pod" UID "(?:$|\\.slice)",
    [FORM_GENERATED] = "^(.+?)(?:-" HASH_DIGIT "{6,10}|" JOB_NUMBERS ")-" RANDOM "$",
    /* All that comes before the random part is cut to 58 characters. */
    [FORM_GENERATED_AND_CUT] = "^(?=.{63}$)(.+?)(?:-" HASH_DIGIT "{1,10}|-[0-9]+)?" RANDOM "$",
    [FORM_ORDINAL] = "^(.+)-(?:0|[1-9][0-9]*)$",
};

/* NULL if @text does not have that form. */
static GMatchInfo *match_form(enum form form, const char *text)
{
    static GRegex *regexes[FORM_COUNT];
    if (g_once_init_enter(&regexes[form]))
        g_once_init_leave(
            &regexes[form],
            g_regex_new(patterns[form], G_REGEX_RAW | G_REGEX_DOLLAR_ENDONLY, 0, NULL));
    g_autoptr(GMatchInfo) match = NULL;
    return g_regex_match(regexes[form], text, 0, &match) ? g_steal_pointer(&match) : NULL;
}

static char *first_group(enum form form, const char *text)
{
    g_autoptr(GMatchInfo) match = match_form(form, text);
    return match ? g_match_info_fetch(match, 1) : NULL;
}

bool pod_names_of_log(const char *file_name, struct pod_names *names)
{
    g_autoptr(GMatchInfo) match = match_form(FORM_LOG, file_name);
    if (!match)
        return false;
    g_auto(GStrv) groups = g_match_info_fetch_all(match);
    g_strlcpy(names->pod, groups[1], sizeof(names->pod));
    g_strlcpy(names->namespace, groups[2], sizeof(names->namespace));
    g_strlcpy(names->container, groups[3], sizeof(names->container));
    g_strlcpy(names->container_id, groups[4], sizeof(names->container_id));
    return true;
}

char *pod_uid_of_log(const char *target)
{
    return first_group(FORM_LOG_TARGET, target);
}

char *pod_uid_of_cgroup(const char *folder)
{
    char *uid = first_group(FORM_CGROUP, folder);
    return uid ? g_strdelimit(uid, "_", '-') : NULL;
}

/* A static pod's name ends in its node's, which may have a domain that the host's name lacks. */
static char *without_node(const char *pod, const char *node)
{
    g_autofree char *host = g_ascii_strdown(node, (gssize)strcspn(node, "."));
    g_autofree char *suffix = g_strconcat("-", host, NULL);
    for (const char *at = pod; (at = strstr(at + 1, suffix));)
        if (strchr(".", at[strlen(suffix)]))
            return g_strndup(pod, (size_t)(at - pod));
    return NULL;
}

char *pod_workload(const char *pod, const char *node)
{
    char *workload = without_node(pod, node);
    for (enum form form = FORM_GENERATED; !workload && form <= FORM_ORDINAL; form++)
        workload = first_group(form, pod);
    return workload ?: g_strdup(pod);
}
