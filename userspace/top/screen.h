/* The terminal that `top` draws on. Messages to standard error are held back until it closes. */
#pragma once

#include "top/browser.h"

struct screen;

struct screen *screen_open(GError **error);
void screen_close(struct screen *screen);
AUTOPTR_DEFINE(screen, screen_close)

/* @state, if not "", says why the figures are not moving. */
void screen_draw(const struct browser *browser, const char *state);

enum screen_request {
    REQUEST_NOTHING, /* no key is waiting */
    REQUEST_REDRAW,
    REQUEST_PAUSE,
    REQUEST_QUIT,
};

/* Reads one key, and moves @browser if that is what the key does. Never waits. */
enum screen_request screen_read_key(struct browser *browser);
