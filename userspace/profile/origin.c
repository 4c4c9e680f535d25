#include "profile/origin.h"

#include <string.h>
#include <sys/utsname.h>

#define COMMENT_PREFIX "#unspool-"
#define SEPARATOR " | "
#define MAX_FACT_BYTES 1024

const char *origin_name(enum origin_fact fact)
{
    static const char *const names[ORIGIN_FACT_COUNT] = {[ORIGIN_KERNEL] = "kernel",
                                                         [ORIGIN_CPU] = "cpu",
                                                         [ORIGIN_VERSION] = "version",
                                                         [ORIGIN_QUERY] = "query"};
    return names[fact];
}

/* NULL if @cpuinfo has no such line. */
static char *first_value(const char *cpuinfo, const char *key)
{
    g_autofree char *pattern = g_strdup_printf("^%s\\s*: (.+)$", key);
    g_autoptr(GRegex) regex = g_regex_new(pattern, G_REGEX_MULTILINE | G_REGEX_RAW, 0, NULL);
    g_autoptr(GMatchInfo) match = NULL;
    return g_regex_match(regex, cpuinfo, 0, &match) ? g_match_info_fetch(match, 1) : NULL;
}

/* Only the first CPU's lines are read: the kernel takes time over each. */
static char *describe_cpu(void)
{
    char start[1024] = "";
    g_autoptr(FILE) file = fopen("/proc/cpuinfo", "re");
    if (file)
        start[fread(start, 1, sizeof(start) - 1, file)] = '\0';
    g_autofree char *model = first_value(start, "model name");
    g_autofree char *maker = first_value(start, "CPU implementer");
    g_autofree char *part = first_value(start, "CPU part");
    /* An arm64 kernel gives numbers in place of a name. */
    if (!model && maker && part)
        model = g_strdup_printf("implementer %s, part %s", maker, part);
    return g_strdup_printf("%ld × %s", sysconf(_SC_NPROCESSORS_ONLN), model ?: "unknown");
}

void origin_set_here(struct profile *profile)
{
    static char *cpu;
    if (g_once_init_enter(&cpu))
        g_once_init_leave(&cpu, describe_cpu());
    struct utsname system;
    uname(&system);
    g_autofree char *kernel = g_strjoin(" ", system.release, system.machine, NULL);
    profile->origin[ORIGIN_KERNEL] = profile_intern(profile, kernel);
    profile->origin[ORIGIN_CPU] = profile_intern(profile, cpu);
    profile->origin[ORIGIN_VERSION] = profile_intern(profile, UNSPOOL_VERSION);
}

static void add_values(struct profile *profile, enum origin_fact fact, const char *values)
{
    g_autofree char *bounded = g_strndup(values, MAX_FACT_BYTES);
    g_auto(GStrv) added = g_strsplit(bounded, SEPARATOR, 0);
    for (char **value = added; *value; value++) {
        const char *old = profile_string(profile, profile->origin[fact]);
        g_auto(GStrv) known = g_strsplit(old, SEPARATOR, 0);
        if (strlen(old) >= MAX_FACT_BYTES || g_strv_contains((const char **)known, *value))
            continue;
        g_autofree char *both = g_strconcat(old, *old ? SEPARATOR : "", *value, NULL);
        profile->origin[fact] = profile_intern(profile, both);
    }
}

void origin_merge(struct profile *into, const struct profile *from)
{
    for (enum origin_fact fact = 0; fact < ORIGIN_FACT_COUNT; fact++)
        add_values(into, fact, profile_string(from, from->origin[fact]));
}

char *origin_to_comment(const struct profile *profile, enum origin_fact fact)
{
    return g_strconcat(COMMENT_PREFIX, origin_name(fact), " ",
                       profile_string(profile, profile->origin[fact]), NULL);
}

void origin_read_comment(struct profile *profile, const char *comment)
{
    for (enum origin_fact fact = 0; fact < ORIGIN_FACT_COUNT; fact++) {
        g_autofree char *prefix = g_strconcat(COMMENT_PREFIX, origin_name(fact), " ", NULL);
        if (g_str_has_prefix(comment, prefix))
            add_values(profile, fact, comment + strlen(prefix));
    }
}
