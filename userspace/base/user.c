#include "base/user.h"

#include <grp.h>
#include <pwd.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

static bool parse_id(const char *text, uid_t *id)
{
    guint64 value;
    if (!text || !g_ascii_string_to_unsigned(text, 10, 0, (uid_t)-2, &value, NULL))
        return false;
    *id = (uid_t)value;
    return true;
}

struct user *user_find(const char *name, GError **error)
{
    uid_t uid = 0;
    bool is_number = parse_id(name, &uid);
    const struct passwd *entry = is_number ? getpwuid(uid) : getpwnam(name);
    if (!entry && !is_number) {
        error_set(error, UNSPOOL_ERROR_USAGE, "there is no user '%s'", name);
        return NULL;
    }

    struct user *user = g_new0(struct user, 1);
    user->uid = entry ? entry->pw_uid : uid;
    user->gid = entry ? entry->pw_gid : uid;
    if (entry) {
        user->name = g_strdup(entry->pw_name);
        user->home = g_strdup(entry->pw_dir);
        while (getgrouplist(user->name, user->gid, user->groups, &user->group_count) < 0)
            user->groups = g_renew(gid_t, user->groups, user->group_count);
    }
    return user;
}

void user_free(struct user *user)
{
    g_free(user->groups);
    g_free(user->name);
    g_free(user->home);
    g_free(user);
}

/* After `sudo -i`, `sudo -s` or `sudo su`, the user works as root, in root's folders. */
static bool is_in_root_shell(void)
{
    return g_regex_match_simple("^\\S*/(su|(a|ba|c|da|fi|k|tc|z)?sh)$",
                                g_getenv("SUDO_COMMAND") ?: "", G_REGEX_RAW, 0);
}

static void *find_invoking(void *unused G_GNUC_UNUSED)
{
    const char *name = g_getenv("SUDO_UID") ?: g_getenv("PKEXEC_UID") ?: g_getenv("DOAS_USER");
    autoptr(user) user =
        name && geteuid() == 0 && !is_in_root_shell() ? user_find(name, NULL) : NULL;
    if (!user || user->uid == 0)
        return NULL;
    parse_id(g_getenv("SUDO_GID"), &user->gid);
    return g_steal_pointer(&user);
}

const struct user *user_invoking(void)
{
    static GOnce once = G_ONCE_INIT;
    return g_once(&once, find_invoking, NULL);
}

/* The bare system calls change one thread. libc's wrappers would change them all. */
static bool take_groups(const struct user *user)
{
    return syscall(SYS_setgroups, user->group_count, user->groups) == 0 &&
           syscall(SYS_setresgid, user->gid, user->gid, user->gid) == 0;
}

bool user_become(const struct user *user)
{
    return take_groups(user) && setresuid(user->uid, user->uid, user->uid) == 0;
}

bool user_act(bool (*work)(void *context, GError **error), void *context, GError **error)
{
    const struct user *user = user_invoking();
    if (!user)
        return work(context, error);

    struct user self = {.gid = getegid(), .group_count = getgroups(0, NULL)};
    g_autofree gid_t *groups = self.groups = g_new(gid_t, self.group_count);
    self.group_count = getgroups(self.group_count, groups);
    /* A change of user resets both of these. */
    bool dumpable = prctl(PR_GET_DUMPABLE) == 1;
    int parent_death_signal = 0;
    prctl(PR_GET_PDEATHSIG, &parent_death_signal);

    /* The real and saved IDs stay root's, so the user cannot signal or trace this thread. */
    bool done = take_groups(user) && syscall(SYS_setresuid, -1, user->uid, -1) == 0
                    ? work(context, error)
                    : fail_errno(error, "cannot act as user %u", user->uid);
    /* Whatever allowed the change allows its undoing. */
    syscall(SYS_setresuid, -1, 0, -1);
    take_groups(&self);
    prctl(PR_SET_DUMPABLE, dumpable);
    prctl(PR_SET_PDEATHSIG, parent_death_signal);
    return done;
}
