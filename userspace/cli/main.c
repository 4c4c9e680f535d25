/* The table of verbs, and the one place where errors are printed. */
#include "base/text.h"
#include "cli/verb.h"

#include <fcntl.h>
#include <locale.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Each is defined in the file of its name. */
extern const struct verb verb_record, verb_report, verb_diff, verb_annotate, verb_top,
    verb_symbolize, verb_addr2line, verb_import, verb_table, verb_agent, verb_query, verb_check;

/* In the order of the help text. */
static const struct verb *const verbs[] = {
    &verb_record,    &verb_report, &verb_diff,  &verb_annotate, &verb_top,   &verb_symbolize,
    &verb_addr2line, &verb_import, &verb_table, &verb_agent,    &verb_query, &verb_check,
};

static int print_help(FILE *stream)
{
    fputs("Usage: unspool COMMAND [OPTIONS]\n\nCommands:\n", stream);
    for (size_t i = 0; i < G_N_ELEMENTS(verbs); i++)
        fprintf(stream, "  %-10s %s\n", verbs[i]->name, verbs[i]->summary);
    fputs(
        "\nExamples:\n"
        "  $ sudo unspool record -- make               # what uses the CPU?\n"
        "  $ sudo unspool record --mode wall -p 1234   # why is it slow or hung?\n"
        "  $ sudo unspool record --wakers -p 1234      # who holds the lock?\n"
        "  $ sudo unspool record --mode heap -p 1234   # where is the leak?\n"
        "  $ unspool report -o profile.html            # the newest capture, as a flame graph\n"
        "\nA capture is the file that `record` saves. `unspool COMMAND --help` lists a command's\n"
        "options, and --version prints the version.\n",
        stream);
    return stream == stdout ? 0 : 2;
}

static bool wants_value(const GOptionEntry *entry)
{
    return entry->arg != G_OPTION_ARG_NONE && !(entry->flags & G_OPTION_FLAG_NO_ARG);
}

static bool takes_value(const struct verb *verb, const char *option)
{
    for (const GOptionEntry *const *table = verb->options; table && *table; table++)
        for (const GOptionEntry *entry = *table; entry->long_name; entry++)
            if (option[1] == '-' ? g_str_equal(option + 2, entry->long_name)
                                 : option[1] == entry->short_name)
                return wants_value(entry);
    return false;
}

/* GLib does not take `-F99` for `-F 99`, which is how perf's users type it. */
static char **split_short_options(const struct verb *verb, char **words)
{
    g_autoptr(GStrvBuilder) split = g_strv_builder_new();
    g_strv_builder_add(split, *words++);
    for (; *words && !g_str_equal(*words, "--") && (**words == '-' || !verb->runs_command);
         words++) {
        const char *word = *words;
        bool has_value = word[0] == '-' && word[1] && takes_value(verb, word);
        if (has_value && word[1] != '-' && word[2])
            g_strv_builder_add_many(split, (char[]){'-', word[1], '\0'}, word + 2, NULL);
        else if (has_value && words[1])
            g_strv_builder_add_many(split, word, *++words, NULL);
        else
            g_strv_builder_add(split, word);
    }
    g_strv_builder_addv(split, (const char **)words);
    return g_strv_builder_end(split);
}

/* GLib keeps only an option's last value, so parse @words again with a list for each. */
static bool check_repeats(const struct verb *verb, char **words, GError **error)
{
    g_autoptr(GArray) entries = g_array_new(true, true, sizeof(GOptionEntry));
    for (const GOptionEntry *const *table = verb->options; table && *table; table++)
        for (const GOptionEntry *entry = *table; entry->long_name; entry++)
            g_array_append_vals(entries, entry, 1);
    GOptionEntry *all = (GOptionEntry *)entries->data;
    g_autofree char ***values = g_new0(char **, entries->len);
    gboolean ignored;
    for (guint i = 0; i < entries->len; i++) {
        bool is_list = wants_value(&all[i]);
        all[i].arg = is_list ? G_OPTION_ARG_FILENAME_ARRAY : G_OPTION_ARG_NONE;
        all[i].arg_data = is_list ? (void *)&values[i] : &ignored;
        all[i].flags &= OPTION_ONCE;
    }
    g_autoptr(GOptionContext) context = g_option_context_new(NULL);
    g_option_context_set_strict_posix(context, verb->runs_command);
    g_option_context_add_main_entries(context, all, NULL);
    g_auto(GStrv) copy = g_strdupv(words);
    g_option_context_parse_strv(context, &copy, NULL);

    const GOptionEntry *repeated = NULL;
    for (guint i = 0; i < entries->len; i++) {
        g_auto(GStrv) given = values[i];
        for (char **value = given; value && *value; value++)
            if (all[i].flags & OPTION_ONCE && !g_str_equal(*value, *given))
                repeated = &all[i];
    }
    if (!repeated)
        return true;
    return fail_usage(error, "%s--%s was given twice, and takes only one value",
                      repeated->short_name ? (char[]){'-', repeated->short_name, '/', '\0'} : "",
                      repeated->long_name);
}

static int run_verb(const struct verb *verb, char **words, GError **error)
{
    g_auto(GStrv) split = split_short_options(verb, words);
    int argc = (int)g_strv_length(split);
    g_autofree char **argv = g_memdup2(split, (argc + 1) * sizeof(*split));
    g_autofree char *program = g_strconcat("unspool ", verb->name, NULL);
    g_set_prgname(program);
    g_autoptr(GOptionContext) context = g_option_context_new(verb->operands);
    g_option_context_set_summary(context, verb->summary);
    g_option_context_set_strict_posix(context, verb->runs_command);
    for (const GOptionEntry *const *table = verb->options; table && *table; table++)
        g_option_context_add_main_entries(context, *table, NULL);
    if (!g_option_context_parse(context, &argc, &argv, error) || !check_repeats(verb, split, error))
        return VERB_FAILED;

    argv[argc] = NULL;
    /* GLib leaves "--" in place when an operand after it looks like an option. */
    return verb->run(argv + (argc > 1 && g_str_equal(argv[1], "--") ? 2 : 1), error);
}

static int dispatch(int argc, char **argv, GError **error)
{
    if (argc < 2)
        return print_help(stderr);
    if (argc == 3 && g_str_equal(argv[1], "help")) {
        argv[1] = argv[2];
        argv[2] = "--help";
    }
    if (g_strv_contains((const char *[]){"--help", "-h", "help", NULL}, argv[1]))
        return print_help(stdout);
    if (g_str_equal(argv[1], "--version")) {
        puts("unspool " UNSPOOL_VERSION);
        return 0;
    }
    for (size_t i = 0; i < G_N_ELEMENTS(verbs); i++)
        if (g_str_equal(argv[1], verbs[i]->name))
            return run_verb(verbs[i], argv + 1, error);
    error_set(error, UNSPOOL_ERROR_USAGE, "unknown command '%s'; see `unspool --help`", argv[1]);
    return VERB_FAILED;
}

/* Otherwise a file that we open could take a closed stream's place, and receive our messages. */
static void reserve_standard_streams(void)
{
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_PATH | O_CLOEXEC) < 0)
            return;
}

int main(int argc, char **argv)
{
    reserve_standard_streams();
    setlocale(LC_CTYPE, "");
    /* Debian 12's GLib makes its C locale on first use. A thread that waits for another to do so is
     * left with errno set, and its g_ascii_string_to_unsigned() then refuses a good number. */
    g_ascii_strtoull("0", NULL, 10);

    g_autoptr(GError) error = NULL;
    int status = dispatch(argc, argv, &error);
    if (status != VERB_FAILED && (fflush(stdout) != 0 || ferror(stdout))) {
        error_set_errno(&error, "cannot write to standard output");
        status = VERB_FAILED;
    }
    if (status != VERB_FAILED || !error)
        return status;

    notice("%s", error->message);
    bool usage = error->domain == G_OPTION_ERROR ||
                 g_error_matches(error, UNSPOOL_ERROR, UNSPOOL_ERROR_USAGE);
    return usage ? 2 : 1;
}
