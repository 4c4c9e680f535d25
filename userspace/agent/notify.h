/*
 * Telling systemd how we are: the protocol of sd_notify(3), which is one datagram. libsystemd
 * would add its compressors and libgcrypt to every command's start.
 */
#pragma once

#include <stdint.h>

/* Sends @state, such as "READY=1". Does nothing outside a unit of Type=notify. */
void notify_send(const char *state);
/* How often to send "WATCHDOG=1"; INT32_MAX if nobody is watching. */
int64_t notify_watchdog_period_ms(void);
