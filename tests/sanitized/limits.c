/* ASan's shadow memory counts as data, so a worker with a limit on that could allocate nothing. */
#include <sys/resource.h>

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker's names */
int __real_setrlimit(int resource, const struct rlimit *limit);
int __wrap_setrlimit(int resource, const struct rlimit *limit);

int __wrap_setrlimit(int resource, const struct rlimit *limit)
{
    return resource == RLIMIT_DATA ? 0 : __real_setrlimit(resource, limit);
}
/* NOLINTEND(bugprone-reserved-identifier) */
