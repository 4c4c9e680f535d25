#include "record/status_line.h"

#include <stdbool.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <termios.h>
#include <unistd.h>

#define SAVE_CURSOR "\0337"
#define RESTORE_CURSOR "\0338"
#define MAKE_ROOM_BELOW "\033D\033[A"
#define SCROLL_ROWS_UP_TO "\033[1;%dr"
#define SCROLL_ALL_ROWS "\033[r"
#define GO_TO_ROW "\033[%dH"
#define ERASE_TO_END "\033[K"

/* The row that the line is on; -1 for the cursor's, on a terminal of unknown size; or 0. */
static int shown_row;

static bool terminal_is_free(void)
{
    struct termios modes;
    if (tcgetattr(STDERR_FILENO, &modes) != 0 || !(modes.c_lflag & ICANON))
        return false;
    pid_t foreground = tcgetpgrp(STDERR_FILENO);
    return (foreground <= 0 || foreground == getpgrp()) && g_strcmp0(g_getenv("TERM"), "dumb") != 0;
}

void status_line_show(const char *format, ...)
{
    if (!terminal_is_free()) {
        status_line_hide();
        return;
    }
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *text = g_strdup_vprintf(format, arguments);
    va_end(arguments);

    struct winsize size = {0};
    ioctl(STDERR_FILENO, TIOCGWINSZ, &size);
    int row = size.ws_row > 2 ? size.ws_row : -1;
    if (row < 0)
        fprintf(stderr, "\r%s" ERASE_TO_END, text);
    else
        fprintf(stderr,
                "%s" SAVE_CURSOR SCROLL_ROWS_UP_TO GO_TO_ROW "%.*s" ERASE_TO_END RESTORE_CURSOR,
                row == shown_row ? "" : MAKE_ROOM_BELOW, row - 1, row, size.ws_col - 1, text);
    shown_row = row;
}

void status_line_hide(void)
{
    if (shown_row < 0)
        fputs("\r" ERASE_TO_END, stderr);
    else if (shown_row > 0)
        fprintf(stderr, SAVE_CURSOR SCROLL_ALL_ROWS GO_TO_ROW ERASE_TO_END RESTORE_CURSOR,
                shown_row);
    shown_row = 0;
}
