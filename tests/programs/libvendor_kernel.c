/* Preloaded, it makes the running kernel look like RHEL 9's. */
#include <string.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <unistd.h>

int uname(struct utsname *names)
{
    int result = (int)syscall(SYS_uname, names);
    strcpy(names->release, "5.14.0-503.el9");
    strcpy(names->version, "#1 SMP");
    return result;
}
