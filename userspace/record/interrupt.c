#include "record/interrupt.h"

#include <errno.h>
#include <glib.h>
#include <sys/eventfd.h>

/* timeout(1) and others signal a process and then its group. That is one request. */
#define ECHO_US 100000

volatile sig_atomic_t interrupt_signal;
static volatile sig_atomic_t from_terminal;
static int event = -1;

static void on_signal(int number, siginfo_t *info, void *context G_GNUC_UNUSED)
{
    static volatile int64_t last_us;
    int saved_errno = errno;
    int64_t now_us = g_get_monotonic_time();
    if (now_us - last_us > ECHO_US) {
        last_us = now_us;
        from_terminal = number == SIGINT && info->si_code == SI_KERNEL;
        interrupt_signal = number;
        eventfd_write(event, 1);
    }
    errno = saved_errno;
}

void interrupt_catch(void)
{
    event = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    struct sigaction action = {.sa_sigaction = on_signal, .sa_flags = SA_SIGINFO | SA_RESTART};
    sigaddset(&action.sa_mask, SIGINT);
    sigaddset(&action.sa_mask, SIGTERM);
    sigaddset(&action.sa_mask, SIGHUP);
    sigaction(SIGINT, &action, NULL);
    sigaction(SIGTERM, &action, NULL);
    if (signal(SIGHUP, SIG_IGN) != SIG_IGN) /* as nohup leaves it */
        sigaction(SIGHUP, &action, NULL);
    sigprocmask(SIG_UNBLOCK, &action.sa_mask, NULL);

    /* A closed pipe or a file size limit is then an error that can be handled. */
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
}

int interrupt_fd(void)
{
    return event;
}

bool interrupt_came_from_terminal(void)
{
    return from_terminal;
}

void interrupt_clear(void)
{
    eventfd_t count;
    eventfd_read(event, &count);
    interrupt_signal = 0;
}
