#include "top/screen.h"

#include "base/text.h"
#include "profile/totals.h"
#include "report/display_names.h"
#include "report/units.h"

#include <curses.h>
#include <fcntl.h>
#include <inttypes.h>
#include <locale.h>
#include <sys/mman.h>

#define BINARY_COLUMNS 18
#define CONTROL_L 12
#define ESCAPE 27
#define ESCAPE_WAIT_MS 50
#define MAX_HELD_MESSAGES 20
#define KEYS "q quit  Tab other list  Enter callers  Esc back  s sort  Space pause"

struct screen {
    SCREEN *terminal;
    int real_stderr;
};

struct screen *screen_open(GError **error)
{
    /* Names are UTF-8, and sudo can leave no locale set. */
    if (MB_CUR_MAX == 1)
        setlocale(LC_CTYPE, "C.UTF-8");
    SCREEN *terminal = newterm(NULL, stdout, stdin);
    if (!terminal) {
        error_set(error, UNSPOOL_ERROR_FAILED, "the terminal type '%s' is unknown; set TERM",
                  g_getenv("TERM") ?: "");
        return NULL;
    }
    cbreak();
    noecho();
    curs_set(0);
    keypad(stdscr, true);
    nodelay(stdscr, true);
    set_escdelay(ESCAPE_WAIT_MS);

    struct screen *screen = g_new(struct screen, 1);
    *screen = (struct screen){terminal, fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, 0)};
    autofd int held = memfd_create("messages", MFD_CLOEXEC);
    dup2(held, STDERR_FILENO);
    return screen;
}

void screen_close(struct screen *screen)
{
    endwin();
    delscreen(screen->terminal);
    g_autoptr(FILE) held = fopen("/proc/self/fd/2", "re");
    dup2(screen->real_stderr, STDERR_FILENO);
    fd_clear(&screen->real_stderr);
    g_free(screen);

    /* The same binary fails in every slice. */
    g_autoptr(GHashTable) seen = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    char line[1024];
    while (held && g_hash_table_size(seen) < MAX_HELD_MESSAGES && fgets(line, sizeof(line), held))
        if (g_hash_table_add(seen, g_strdup(line)))
            fputs(line, stderr);
}

/* Fills line @y with @figures and as much of @name as fits. */
static void draw_line(int y, attr_t style, const char *figures, const char *name)
{
    if (move(y, 0) == ERR)
        return;
    attrset(style);
    hline(' ' | style, COLS);
    g_autofree char *start =
        g_utf8_substring(figures, 0, MIN(g_utf8_strlen(figures, -1), COLS - 1));
    addstr(start);
    int room = COLS - 1 - getcurx(stdscr);
    g_autofree char *fitted = room > 1 ? name_fitted(name, room) : NULL;
    addstr(fitted ?: "");
}

static char *process_figures(const struct browser *browser, const struct row *row)
{
    const struct profile *profile = browser->profile;
    int64_t whole = list_row(&browser->lists[PANE_PROCESSES], 0)->total;
    double per_second = (double)row->total * 1e9 / (double)MAX(profile->duration_ns, 1);
    return g_strdup_printf("%6.1f%% %11s  ", whole ? 100.0 * (double)row->total / (double)whole : 0,
                           quantity_of(profile, (int64_t)per_second).text);
}

static char *function_figures(const struct browser *browser, const struct row *row)
{
    char self[16] = "";
    if (browser->trail->len == 0)
        g_snprintf(self, sizeof(self), "%.1f%%", view_percent(browser->view, BEFORE, row->self));
    g_autofree char *binary = name_fitted(row->binary, BINARY_COLUMNS);
    return g_strdup_printf("%7s %8.1f%%  %s%*s  ", self,
                           view_percent(browser->view, BEFORE, row->total), binary,
                           BINARY_COLUMNS - (int)g_utf8_strlen(binary, -1), "");
}

static void draw_rows(const struct browser *browser, enum pane pane, int y, int height)
{
    const struct list *list = &browser->lists[pane];
    int first = MAX(0, MIN((int)list->cursor - height / 2, (int)list->rows->len - height));
    for (int i = first; i < MIN((int)list->rows->len, first + height); i++) {
        const struct row *row = list_row(list, i);
        g_autofree char *figures =
            pane == PANE_PROCESSES ? process_figures(browser, row) : function_figures(browser, row);
        attr_t chosen = pane == browser->focus ? A_REVERSE : A_BOLD;
        draw_line(y++, i == (int)list->cursor ? chosen : A_NORMAL, figures, row->name);
    }
}

static void draw_function_heading(const struct browser *browser, int y)
{
    const GPtrArray *trail = browser->trail;
    bool by_self = browser->order == ORDER_SELF;
    const char *self = by_self ? "*Self" : "Self";
    g_autofree char *heading = g_strdup_printf(
        "%7s %9s  %-*s  %s", trail->len ? "" : self, by_self && !trail->len ? "Total" : "*Total",
        BINARY_COLUMNS, "Binary", trail->len ? "Callers of " : "Function");
    draw_line(y, A_BOLD | A_UNDERLINE, heading, trail->len ? trail->pdata[trail->len - 1] : "");
}

static char *describe_window(const struct profile *profile, const char *state)
{
    if (!profile)
        return g_strdup("unspool top: waiting for the first samples");
    g_autofree char *type = text_printable(profile_string(profile, profile->type));
    const struct profile_totals *totals = &profile->totals;
    return g_strdup_printf("%s%s, last %.0f s: %" PRIu64 " samples, %.1f%% complete, %" PRIu64
                           " lost",
                           state, type, (double)profile->duration_ns / 1e9, totals_samples(totals),
                           100 * totals_complete_share(totals), totals->lost);
}

/* A title, the processes, a gap, the functions and the keys. Each list has a heading. */
void screen_draw(const struct browser *browser, const char *state)
{
    int process_rows = MAX(1, (LINES - 5) / 4);
    int functions_y = 3 + process_rows;
    g_autofree char *title = describe_window(browser->profile, state);
    erase();
    draw_line(0, A_NORMAL, title, "");
    draw_line(1, A_BOLD | A_UNDERLINE, "  Share  Per second  ",
              browser->by == LABEL_PID ? "Process" : label_info(browser->by)->name);
    draw_rows(browser, PANE_PROCESSES, 2, process_rows);
    draw_function_heading(browser, functions_y);
    draw_rows(browser, PANE_FUNCTIONS, functions_y + 1, LINES - functions_y - 2);
    draw_line(LINES - 1, A_DIM, KEYS, "");
    refresh();
}

static int rows_to_move(int key)
{
    static const struct {
        int key, rows;
    } moves[] = {{KEY_UP, -1},     {'k', -1},       {KEY_DOWN, 1},         {'j', 1},
                 {KEY_PPAGE, -10}, {KEY_NPAGE, 10}, {KEY_HOME, -G_MAXINT}, {KEY_END, G_MAXINT}};
    for (size_t i = 0; i < G_N_ELEMENTS(moves); i++)
        if (moves[i].key == key)
            return moves[i].rows;
    return 0;
}

enum screen_request screen_read_key(struct browser *browser)
{
    int key = getch();
    switch (key) {
    case ERR:
        return REQUEST_NOTHING;
    /* A terminal that shrank and grew back has lost its text, though its size is the same. */
    case KEY_RESIZE:
    case CONTROL_L:
        clearok(curscr, true);
        break;
    case 'q':
        return REQUEST_QUIT;
    case ' ':
        return REQUEST_PAUSE;
    case '\t':
        browser->focus = (browser->focus + 1) % PANE_COUNT;
        break;
    case 's':
        browser_toggle_order(browser);
        break;
    case 'c':
    case '\n':
    case KEY_RIGHT:
        browser_open(browser);
        break;
    case ESCAPE:
    case KEY_BACKSPACE:
    case KEY_LEFT:
        browser_back(browser);
        break;
    default:
        if (rows_to_move(key))
            browser_move(browser, rows_to_move(key));
    }
    return REQUEST_REDRAW;
}
