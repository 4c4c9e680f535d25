/* The table of verbs, and the one place where errors are printed. */
#include "base/text.h"
#include "cli/verb.h"

#include <locale.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* In the order of the help text. A verb NAME is `const struct verb verb_NAME` in cli/NAME.c. */
#define VERBS(X)                                                                            \
    X(record)                                                                               \
    X(report) X(diff) X(top) X(symbolize) X(addr2line) X(import) X(table) X(agent) X(query) \
        X(check)

#define DECLARE(name) extern const struct verb verb_##name __attribute__((weak));
VERBS(DECLARE)
#define ROW(name) &verb_##name,
static const struct verb *const verbs[] = {VERBS(ROW)};

static int print_help(FILE *stream)
{
    fputs("Usage: unspool COMMAND [OPTIONS]\n\nCommands:\n", stream);
    for (size_t i = 0; i < G_N_ELEMENTS(verbs); i++)
        if (verbs[i])
            fprintf(stream, "  %-10s %s\n", verbs[i]->name, verbs[i]->summary);
    fputs("\n`unspool COMMAND --help` lists a command's options. --version prints the version.\n",
          stream);
    return stream == stdout ? 0 : 2;
}

static int run_verb(const struct verb *verb, int argc, char **argv, GError **error)
{
    g_autofree char *program = g_strconcat("unspool ", verb->name, NULL);
    g_set_prgname(program);
    g_autoptr(GOptionContext) context = g_option_context_new(verb->operands);
    g_option_context_set_summary(context, verb->summary);
    g_option_context_set_strict_posix(context, verb->runs_command);
    for (const GOptionEntry *const *table = verb->options; table && *table; table++)
        g_option_context_add_main_entries(context, *table, NULL);
    if (!g_option_context_parse(context, &argc, &argv, error))
        return VERB_FAILED;

    argv[argc] = NULL;
    /* GLib leaves "--" in place when an operand after it looks like an option. */
    return verb->run(argv + (argc > 1 && g_str_equal(argv[1], "--") ? 2 : 1), error);
}

static int dispatch(int argc, char **argv, GError **error)
{
    if (argc < 2)
        return print_help(stderr);
    if (g_strv_contains((const char *[]){"--help", "-h", "help", NULL}, argv[1]))
        return print_help(stdout);
    if (g_str_equal(argv[1], "--version")) {
        puts("unspool " UNSPOOL_VERSION);
        return 0;
    }
    for (size_t i = 0; i < G_N_ELEMENTS(verbs); i++)
        if (verbs[i] && g_str_equal(argv[1], verbs[i]->name))
            return run_verb(verbs[i], argc - 1, argv + 1, error);
    error_set(error, UNSPOOL_ERROR_USAGE, "unknown command '%s'; see `unspool --help`", argv[1]);
    return VERB_FAILED;
}

int main(int argc, char **argv)
{
    setlocale(LC_CTYPE, "");

    g_autoptr(GError) error = NULL;
    int status = dispatch(argc, argv, &error);
    if (status != VERB_FAILED && (fflush(stdout) != 0 || ferror(stdout))) {
        error_set_errno(&error, "cannot write to standard output");
        status = VERB_FAILED;
    }
    if (status != VERB_FAILED)
        return status;

    notice("%s", error->message);
    bool usage = error->domain == G_OPTION_ERROR ||
                 g_error_matches(error, UNSPOOL_ERROR, UNSPOOL_ERROR_USAGE);
    return usage ? 2 : 1;
}
