#include "symbols/demangle.h"

#define HAVE_DECL_BASENAME 1
#include <libiberty/demangle.h>
#include <setjmp.h>
#include <signal.h>
#include <stdbool.h>
#include <string.h>
#include <sys/time.h>

/* A name is given up between one and two ticks of CPU time after it was started. */
#define TICK_US 20000
/* After this many, the file is an attack, and its other names stay mangled too. */
#define MAX_RUNAWAYS 25

static sigjmp_buf escape;
/* 0 outside the demangler, else one more than the ticks spent on this name. */
static volatile sig_atomic_t ticks;
static volatile sig_atomic_t runaways;

static void on_signal(int number)
{
    if (ticks == 0 && number == SIGSEGV)
        signal(SIGSEGV, SIG_DFL);
    if (ticks == 0 || (number == SIGVTALRM && ticks++ == 1))
        return;
    runaways++;
    siglongjmp(escape, 1);
}

static void set_traps(void)
{
    static bool done;
    if (done)
        return;
    done = true;
    static char stack[64 << 10];
    sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = sizeof stack}, NULL);
    struct sigaction action = {.sa_handler = on_signal,
                               .sa_flags = SA_NODEFER | SA_ONSTACK | SA_RESTART};
    sigaction(SIGVTALRM, &action, NULL);
    sigaction(SIGSEGV, &action, NULL);
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    setitimer(ITIMER_VIRTUAL, &(struct itimerval){{0, TICK_US}, {0, TICK_US}}, NULL);
}

/* Static, so that nothing is being allocated when a signal takes the way out. */
static struct {
    char bytes[DEMANGLE_MAX_NAME_BYTES];
    size_t size;
} output;

static void append(const char *text, size_t size, G_GNUC_UNUSED void *context)
{
    if (size > sizeof output.bytes - output.size)
        siglongjmp(escape, 1);
    memcpy(output.bytes + output.size, text, size);
    output.size += size;
}

/* The only demangler that allocates. A runaway leaves its memory behind, so there is just one. */
static bool demangle_d(const char *symbol)
{
    static bool ran_away;
    if (ran_away)
        return false;
    ran_away = true;
    g_autofree char *name = dlang_demangle(symbol, DMGL_DLANG);
    ticks = 0;
    ran_away = false;
    output.size = name ? g_strlcpy(output.bytes, name, sizeof output.bytes) : 0;
    return name && output.size < sizeof output.bytes;
}

static bool run_demanglers(const char *symbol)
{
    if (symbol[1] == 'D')
        return demangle_d(symbol);
    /* Rust's legacy names are valid C++ names that end in a hash, so Rust goes first. */
    output.size = 0;
    bool may_be_rust = symbol[1] == 'R' || strstr(symbol, "17h");
    if (may_be_rust && rust_demangle_callback(symbol, 0, append, NULL))
        return true;
    /* libiberty's own limit refuses every symbol over 1 KiB, and real ones are longer. */
    output.size = 0;
    return cplus_demangle_v3_callback(symbol, DMGL_PARAMS | DMGL_ANSI | DMGL_NO_RECURSE_LIMIT,
                                      append, NULL);
}

static void demangle_in_place(GString *name)
{
    set_traps();
    if (sigsetjmp(escape, 0) != 0) {
        ticks = 0;
        return;
    }
    ticks = 1;
    bool demangled = run_demanglers(name->str);
    ticks = 0;
    if (demangled)
        g_string_append_len(g_string_truncate(name, 0), output.bytes, (gssize)output.size);
}

static void drop_clone_suffix(GString *name)
{
    static const char *const words[] = {"cold",        "constprop", "isra",       "part",
                                        "lto_priv",    "llvm",      "localalias", "__uniq",
                                        "specialized", "__part",    "eh"};
    for (const char *dot = name->str; *dot && (dot = strchr(dot + 1, '.'));) {
        size_t length = strcspn(dot + 1, ".");
        /* Rust's legacy names write :: as two dots. */
        for (size_t i = 0; dot[-1] != '.' && i < G_N_ELEMENTS(words); i++)
            if (strlen(words[i]) == length && memcmp(dot + 1, words[i], length) == 0) {
                g_string_truncate(name, (size_t)(dot - name->str));
                return;
            }
    }
}

/* The length of the escape at @text, which is $2b or $$2b for `+`. 0 if there is none. */
static size_t read_ocaml_escape(const char *text, char *character)
{
    size_t dollars = strspn(text, "$");
    if (dollars < 1 || dollars > 2 || !g_ascii_isdigit(text[dollars]) ||
        !g_ascii_isxdigit(text[dollars + 1]))
        return 0;
    *character =
        (char)(g_ascii_digit_value(text[dollars]) << 4 | g_ascii_xdigit_value(text[dollars + 1]));
    return g_ascii_ispunct(*character) ? dollars + 2 : 0;
}

/* The length of the name at @text, without the number that the compiler gave it. */
static size_t ocaml_unstamped_length(const char *text)
{
    const char *stamp = strrchr(text, '_');
    bool is_stamp =
        stamp && stamp > text && stamp[1] && !stamp[1 + strspn(stamp + 1, "0123456789")];
    /* Anonymous functions have nothing else to tell them apart. */
    return is_stamp && stamp != text + strlen("fun") * g_str_has_prefix(text, "fun")
               ? (size_t)(stamp - text)
               : strlen(text);
}

/* camlStdlib__List.map_12: modules have capitals, and end in `__`, `.` or `$`, by the version. */
static void demangle_ocaml(GString *name)
{
    const char *at = name->str + strlen("caml");
    g_autoptr(GString) plain = g_string_new(NULL);
    while (g_ascii_isupper(*at)) {
        const char *end = at;
        while (*end && !strchr(".$", *end) && !(end[0] == '_' && end[1] == '_'))
            end++;
        if (!*end)
            break;
        g_string_append_c(g_string_append_len(plain, at, end - at), '.');
        /* dune calls the module of a library's aliases Lib__. */
        at = end + (*end == '_' ? 2 + (end[2] == '.') : 1);
    }
    if (!plain->len || !*at)
        return;
    for (const char *end = at + ocaml_unstamped_length(at); at < end;) {
        char character;
        size_t escaped = read_ocaml_escape(at, &character);
        g_string_append_c(plain, escaped ? character : *at);
        at += MAX(escaped, 1);
    }
    g_string_assign(name, plain->str);
}

void demangle(const char *symbol, GString *name)
{
    const char *suffix = g_str_has_suffix(symbol, "@plt") ? "@plt" : "";
    g_string_truncate(g_string_assign(name, symbol), strlen(symbol) - strlen(suffix));
    drop_clone_suffix(name);
    if (symbol_is_mangled(symbol) && name->len <= DEMANGLE_MAX_SYMBOL_BYTES &&
        runaways < MAX_RUNAWAYS)
        demangle_in_place(name);
    else if (g_str_has_prefix(name->str, "caml") && name->len <= DEMANGLE_MAX_SYMBOL_BYTES)
        demangle_ocaml(name);
    g_string_append(name, suffix);
}
