#include "agent/notify.h"

#include "base/scope.h"

#include <stddef.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>

void notify_send(const char *state)
{
    const char *name = g_getenv("NOTIFY_SOCKET");
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    if (!name || strlen(name) >= sizeof(address.sun_path))
        return;
    g_strlcpy(address.sun_path, name, sizeof(address.sun_path));
    if (*name == '@')
        address.sun_path[0] = '\0';
    autofd int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    sendto(fd, state, strlen(state), MSG_NOSIGNAL | MSG_DONTWAIT, (struct sockaddr *)&address,
           offsetof(struct sockaddr_un, sun_path) + strlen(name));
}

int64_t notify_watchdog_period_ms(void)
{
    int64_t timeout_ms = g_ascii_strtoll(g_getenv("WATCHDOG_USEC") ?: "0", NULL, 10) / 1000;
    return timeout_ms > 0 ? CLAMP(timeout_ms / 4, 1, INT32_MAX) : INT32_MAX;
}
