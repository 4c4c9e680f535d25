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

static bool run_demanglers(const char *symbol)
{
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
    static const char *const words[] = {"cold", "constprop",  "isra",   "part",       "lto_priv",
                                        "llvm", "localalias", "__uniq", "specialized"};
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

void demangle(const char *symbol, GString *name)
{
    const char *suffix = g_str_has_suffix(symbol, "@plt") ? "@plt" : "";
    g_string_truncate(g_string_assign(name, symbol), strlen(symbol) - strlen(suffix));
    drop_clone_suffix(name);
    if (symbol_is_mangled(symbol) && name->len <= DEMANGLE_MAX_SYMBOL_BYTES &&
        runaways < MAX_RUNAWAYS)
        demangle_in_place(name);
    g_string_append(name, suffix);
}
