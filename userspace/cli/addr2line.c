/* unspool addr2line: the symbolizer on its own, for one file and a stream of addresses. */
#include "base/text.h"
#include "cli/symbol_options.h"
#include "cli/verb.h"
#include "symbols/catalog.h"
#include "symbols/symbol_session.h"

#include <inttypes.h>
#include <poll.h>
#include <stdlib.h>

#define READ_BYTES (64 << 10)
#define MAX_LINE_BYTES 4096
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

static char *elf_path;
static gboolean keep_mangled;

static const GOptionEntry entries[] = {
    {"exe", 'e', 0, G_OPTION_ARG_FILENAME, &elf_path, "The program, library or debug file", "ELF"},
    {"no-demangle", 0, 0, G_OPTION_ARG_NONE, &keep_mangled, "Print names as the file has them",
     NULL},
    {0},
};

/* An address that waits for its answer, or has it. */
struct entry {
    uint64_t elf_vaddr;
    uint32_t first_frame;
    uint32_t frame_count;
};

struct converter {
    struct symbol_run *run;
    struct symbol_session *session;
    GArray *entries; /* in the order of the input */
    GArray *frames;  /* struct symbol_frame */
    struct entry **sorted;
};

static int compare_entries(const void *left, const void *right)
{
    const struct entry *a = *(struct entry *const *)left, *b = *(struct entry *const *)right;
    return (a->elf_vaddr > b->elf_vaddr) - (a->elf_vaddr < b->elf_vaddr);
}

static void keep_frames(size_t index, const struct symbol_frame *frames, size_t count,
                        void *context)
{
    struct converter *converter = context;
    converter->sorted[index]->first_frame = converter->frames->len;
    converter->sorted[index]->frame_count = (uint32_t)count;
    g_array_append_vals(converter->frames, frames, (guint)count);
}

static void print_text(const char *text)
{
    g_autofree char *printable = text_printable(*text ? text : "??");
    fputs(printable, stdout);
}

static void print_entry(const struct converter *converter, const struct entry *entry)
{
    printf("0x%" PRIx64 "\n%s", entry->elf_vaddr, entry->frame_count ? "" : "??\n??:0\n");
    for (uint32_t i = 0; i < entry->frame_count; i++) {
        const struct symbol_frame *frame =
            &g_array_index(converter->frames, struct symbol_frame, entry->first_frame + i);
        print_text(frame->name);
        putchar('\n');
        print_text(frame->file);
        printf(":%u\n", frame->line);
    }
}

static bool answer_waiting(struct converter *converter, GError **error)
{
    size_t count = converter->entries->len;
    g_autofree struct entry **sorted = converter->sorted = g_new(struct entry *, count + 1);
    for (size_t i = 0; i < count; i++)
        sorted[i] = &g_array_index(converter->entries, struct entry, i);
    qsort(sorted, count, sizeof(struct entry *), compare_entries);
    g_autofree struct symbol_query *queries = g_new(struct symbol_query, count + 1);
    for (size_t i = 0; i < count; i++)
        queries[i] = (struct symbol_query){sorted[i]->elf_vaddr, sorted[i]->elf_vaddr};
    if (!symbol_session_lookup(converter->session, queries, count, keep_frames, converter, error)) {
        g_prefix_error(error, "%s: ", elf_path);
        return false;
    }

    run_erase_progress(converter->run);
    for (size_t i = 0; i < count; i++)
        print_entry(converter, &g_array_index(converter->entries, struct entry, i));
    g_array_set_size(converter->entries, 0);
    g_array_set_size(converter->frames, 0);
    return fflush(stdout) == 0 || fail_errno(error, "cannot write to standard output");
}

/* A blank line is no address. Those before a bad one are still answered. */
static bool add_address(struct converter *converter, char *text, size_t line, GError **error)
{
    text =
        g_strstrip(text + (g_str_has_prefix(text, BYTE_ORDER_MARK) ? strlen(BYTE_ORDER_MARK) : 0));
    if (!*text)
        return true;
    guint64 elf_vaddr;
    const char *digits = text + (g_ascii_strncasecmp(text, "0x", 2) == 0 ? 2 : 0);
    if (!g_ascii_string_to_unsigned(digits, 16, 0, UINT64_MAX, &elf_vaddr, NULL)) {
        g_autofree char *place = line ? g_strdup_printf("line %zu: ", line) : g_strdup("");
        return answer_waiting(converter, error) &&
               fail_usage(error, "%s'%.40s' is not an address in hexadecimal", place, text);
    }
    g_array_append_val(converter->entries, (struct entry){.elf_vaddr = elf_vaddr});
    return converter->entries->len < MAX_BATCH_QUERIES || answer_waiting(converter, error);
}

/* Consumes the whole lines at the start of @pending. */
static bool add_lines(struct converter *converter, GString *pending, size_t *line, GError **error)
{
    if (memchr(pending->str, '\0', pending->len))
        return fail_usage(error, "the input holds NUL bytes: save it as UTF-8, not UTF-16");
    char *start = pending->str;
    for (char *end; (end = strpbrk(start, "\r\n")); start = end + 1) {
        size_t number = *line;
        *line += *end == '\n';
        *end = '\0';
        if (!add_address(converter, start, number, error))
            return false;
    }
    g_string_erase(pending, 0, start - pending->str);
    return pending->len <= MAX_LINE_BYTES ||
           fail_usage(error, "line %zu is too long to be an address", *line);
}

/* Answers whenever the input runs dry, so a pipe gets each line at once and a file is batched. */
static bool convert_input(struct converter *converter, GError **error)
{
    g_autoptr(GString) pending = g_string_new(NULL);
    g_autofree char *buffer = g_malloc(READ_BYTES);
    size_t line = 1;
    for (;;) {
        struct pollfd input = {.fd = STDIN_FILENO, .events = POLLIN};
        if (converter->entries->len > 0 && poll(&input, 1, 0) == 0 &&
            !answer_waiting(converter, error))
            return false;
        ssize_t size = TEMP_FAILURE_RETRY(read(STDIN_FILENO, buffer, READ_BYTES));
        if (size < 0)
            return fail_errno(error, "cannot read standard input");
        g_string_append_len(pending, size ? buffer : "\n", size ?: 1);
        if (!add_lines(converter, pending, &line, error))
            return false;
        if (size == 0)
            return true;
    }
}

static bool convert(struct symbol_run *symbols, struct symbol_session *session, char **addresses,
                    GError **error)
{
    g_autoptr(GArray) waiting = g_array_new(false, false, sizeof(struct entry));
    g_autoptr(GArray) frames = g_array_new(false, false, sizeof(struct symbol_frame));
    struct converter converter = {symbols, session, waiting, frames, NULL};
    /* An empty batch loads the file, so that a bad one is refused before any input is awaited. */
    if (!answer_waiting(&converter, error) || (!*addresses && !convert_input(&converter, error)))
        return false;
    for (char **address = addresses; *address; address++)
        if (!add_address(&converter, *address, 0, error))
            return false;
    return answer_waiting(&converter, error);
}

static int run(char **operands, GError **error)
{
    if (!elf_path) {
        error_set(error, UNSPOOL_ERROR_USAGE, "name the file with -e ELF");
        return VERB_FAILED;
    }
    if (!workers_init(error))
        return VERB_FAILED;
    static char output_buffer[READ_BYTES];
    setvbuf(stdout, output_buffer, _IOFBF, sizeof output_buffer);
    /* A debuglink is looked for beside the file itself, not beside a link to it. */
    g_autofree char *real_path = realpath(elf_path, NULL);
    struct symbol_subject subject = {.path = real_path ?: elf_path, .is_explicit = true};
    symbol_options.show_progress = isatty(STDERR_FILENO);
    autoptr(symbol_run) symbols = symbol_run_new(&symbol_options);
    unsigned flags = (symbol_options.names_only ? SESSION_NAMES_ONLY : 0) |
                     (keep_mangled ? SESSION_KEEP_MANGLED : 0);
    autoptr(symbol_session) session = symbol_session_open(symbols, &subject, flags, error);
    if (!session || !convert(symbols, session, operands, error))
        return VERB_FAILED;
    catalog_report_unused(symbols);
    return 0;
}

const struct verb verb_addr2line = {
    .name = "addr2line",
    .operands = "-e ELF [ADDRESS...]",
    .summary = "Print the functions, files and lines of addresses",
    .options = VERB_OPTIONS(entries, debug_option_entries, cache_option_entries),
    .run = run,
};
