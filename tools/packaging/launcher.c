/*
 * A bundle's bin/unspool. It runs lib/unspool with the bundle's dynamic loader and libraries.
 *
 * It is linked statically, so it needs nothing of the host. It leaves the environment as it is,
 * since a profiled command inherits that. userspace/base/self.h is the program's side of this.
 */
#include <err.h>
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <unistd.h>

/* Workers use the descriptors below this one. */
#define LOWEST_DESCRIPTOR 4

static char *inside(const char *bundle, const char *name)
{
    char *path;
    if (asprintf(&path, "%s/%s", bundle, name) < 0)
        err(1, "cannot start");
    return path;
}

int main(int argc, char **argv)
{
    char self[PATH_MAX];
    // NOLINTNEXTLINE(performance-no-int-to-ptr): the auxiliary vector holds addresses as numbers
    if (!realpath("/proc/self/exe", self) && !realpath((char *)getauxval(AT_EXECFN), self))
        err(1, "cannot find the bundle's folder");
    const char *bundle = dirname(dirname(self));

    /* Workers load some libraries as nobody, who may not pass the folders above, such as /root. */
    int folder = open(inside(bundle, "lib"), O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (folder < 0 || (folder = fcntl(folder, F_DUPFD, LOWEST_DESCRIPTOR)) < 0)
        err(1, "cannot open %s/lib; keep bin/unspool in its folder, and link to it", bundle);
    char search_path[64];
    snprintf(search_path, sizeof(search_path), "/proc/self/fd/%d:$ORIGIN", folder);

    char *start[] = {argv[0], "--library-path", search_path, inside(bundle, "lib/unspool")};
    char **arguments = calloc(1, sizeof(start) + argc * sizeof(*argv));
    if (!arguments)
        err(1, "cannot start");
    memcpy(mempcpy(arguments, start, sizeof(start)), argv + 1, argc * sizeof(*argv));
    /* A process is named after the file that it runs, so the loader has the program's name. */
    char *loader = inside(bundle, "lib/loader/unspool");
    execv(loader, arguments);
    err(1, "cannot run %s", loader);
}
