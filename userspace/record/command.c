#include "record/command.h"

#include "base/self.h"
#include "base/shortage.h"

#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/wait.h>

enum {
    STATUS_CANNOT_RUN = 126,
    STATUS_NOT_FOUND = 127,
};

/* What the child sends when it is ready, and again if its exec fails. */
struct report {
    int failure; /* an errno */
    bool is_user;
    char path[PATH_MAX];
};

struct command {
    const char *name;
    const struct user *user;
    pid_t pid;
    int socket;
    struct report report;
};

static bool adopt_user(const struct user *user)
{
    if (user->name) {
        g_setenv("USER", user->name, true);
        g_setenv("LOGNAME", user->name, true);
        g_setenv("HOME", user->home, true);
    }
    return user->uid == geteuid() || user_become(user);
}

/* Only the child can tell: root may not be able to see a user's NFS or FUSE folder. */
static int find_program(const char *name, char path[PATH_MAX])
{
    g_autofree char *found = g_find_program_in_path(name);
    if (found) {
        g_strlcpy(path, found, PATH_MAX);
        return 0;
    }
    if (!strchr(name, '/'))
        return ENOENT;
    return access(name, X_OK) != 0 ? errno : EISDIR;
}

static G_GNUC_NORETURN void run_child(char **argv, const struct user *user, bool silent, int socket)
{
    struct report report = {.is_user = !user || adopt_user(user)};
    report.failure = report.is_user ? find_program(argv[0], report.path) : errno;
    if (silent) {
        autofd int null = open("/dev/null", O_RDWR);
        for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
            dup2(null, fd);
    }

    char go;
    send(socket, &report, sizeof(report), MSG_NOSIGNAL);
    if (!report.failure && TEMP_FAILURE_RETRY(recv(socket, &go, 1, 0)) == 1) {
        execvp(argv[0], argv);
        report.failure = errno;
        send(socket, &report, sizeof(report), MSG_NOSIGNAL);
    }
    _exit(STATUS_CANNOT_RUN);
}

/* The socket closes with no report when the exec succeeds. */
static bool receive_report(struct command *command, GError **error)
{
    struct report *report = &command->report;
    if (TEMP_FAILURE_RETRY(recv(command->socket, report, sizeof(*report), 0)) <= 0 ||
        !report->failure)
        return true;

    if (!report->is_user)
        return fail(error, "cannot become user %u: %s", command->user->uid,
                    g_strerror(report->failure));
    const char *cause = g_strerror(report->failure);
    if (report->failure == ENOENT)
        cause = *report->path ? "its interpreter was not found" : "command not found";
    g_set_error(error, COMMAND_ERROR,
                report->failure == ENOENT ? STATUS_NOT_FOUND : STATUS_CANNOT_RUN,
                "cannot run %s: %s", command->name, cause);
    return false;
}

struct command *command_hold(char **argv, const struct user *user, bool silent, GError **error)
{
    int sockets[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, sockets) != 0) {
        error_set_errno(error, "cannot start %s", argv[0]);
        return NULL;
    }
    pid_t pid = fork();
    if (pid == 0) {
        close(sockets[0]);
        run_child(argv, user, silent, sockets[1]);
    }
    fd_clear(&sockets[1]);

    struct command *command = g_new(struct command, 1);
    *command = (struct command){.name = argv[0], .user = user, .pid = pid, .socket = sockets[0]};
    if (pid < 0 && errno == EAGAIN)
        error_set(error, UNSPOOL_ERROR_FAILED, "cannot start %s: %s", argv[0],
                  shortage_text(SHORTAGE_TASKS));
    else if (pid < 0)
        error_set_errno(error, "cannot start %s", argv[0]);
    /* If our parent left this ignored, the kernel would discard the command's status. */
    signal(SIGCHLD, SIG_DFL);
    if (pid < 0 || !receive_report(command, error))
        g_clear_pointer(&command, command_close);
    return command;
}

void command_close(struct command *command)
{
    bool held = command->socket >= 0;
    fd_clear(&command->socket);
    if (held && command->pid > 0)
        command_wait(command);
    g_free(command);
}

pid_t command_pid(const struct command *command)
{
    return command->pid;
}

static void become_user_or_exit(void *user)
{
    if (user && ((struct user *)user)->uid != geteuid() && !user_become(user))
        _exit(STATUS_CANNOT_RUN);
}

/* A JDK's commands open the JVM themselves. For any other program these paths lead nowhere. */
static void add_jvm(GStrvBuilder *paths, const char *program)
{
    static const char *const folders[] = {"lib", "jre/lib/amd64"};
    static const char *const names[] = {"server/libjvm", "libjava", "libjimage", "libnio"};
    g_autofree char *real = realpath(program, NULL);
    g_autofree char *bin = g_path_get_dirname(real ?: program);
    for (size_t i = 0; i < G_N_ELEMENTS(folders); i++) {
        for (size_t j = 0; j < G_N_ELEMENTS(names); j++) {
            g_autofree char *path = g_strdup_printf("%s/../%s/%s.so", bin, folders[i], names[j]);
            if (access(path, F_OK) == 0)
                g_strv_builder_add(paths, path);
        }
    }
}

/* The machine's dynamic loader does the search, as the command's user, and runs none of the
 * program. */
char **command_binaries(const struct command *command)
{
    g_autoptr(GStrvBuilder) paths = g_strv_builder_new();
    g_strv_builder_add(paths, command->report.path);
    add_jvm(paths, command->report.path);

    g_autofree char *listing = NULL;
    const char *argv[] = {self_facts()->host_loader, "--list", command->report.path, NULL};
    g_spawn_sync(NULL, (char **)argv, NULL, G_SPAWN_STDERR_TO_DEV_NULL, become_user_or_exit,
                 (void *)command->user, &listing, NULL, NULL, NULL);

    /* Each line is "NAME => /PATH (0xADDRESS)" or "/PATH (0xADDRESS)". */
    g_auto(GStrv) lines = g_strsplit(listing ?: "", "\n", 0);
    for (char **line = lines; *line; line++) {
        char *arrow = strstr(*line, " => ");
        char *path = arrow ? arrow + strlen(" => ") : g_strchug(*line);
        char *address = g_strrstr(path, " (0x");
        if (address && strchr(path, '/')) {
            *address = '\0';
            g_strv_builder_add(paths, path);
        }
    }
    return g_strv_builder_end(paths);
}

bool command_release(struct command *command, GError **error)
{
    /* If this fails the child was killed, and its status says so. */
    send(command->socket, "", 1, MSG_NOSIGNAL);
    if (!receive_report(command, error))
        return false;
    fd_clear(&command->socket);
    return true;
}

int command_wait(struct command *command)
{
    int status = 0;
    TEMP_FAILURE_RETRY(waitpid(command->pid, &status, 0));
    return status;
}
