/*
 * The worker that answers for one binary. It cannot open files, so it asks for each as it finds
 * that it needs it.
 */
#include "symbols/protocol.h"

#include "symbols/answers.h"
#include "symbols/demangle.h"
#include "symbols/go_frames.h"
#include "symbols/rss_limit.h"

#define TRIM_EVERY_ANSWERS 64

/* A file that is asked for at most once. */
struct lazy_file {
    bool asked;
    struct unpacked *file; /* NULL if there is none */
};

struct resolver {
    struct channel *parent;
    struct resolver_setup setup;
    GError *error; /* the first; the batch then ends with it */

    /* The binary's own names: those saved when it was recorded, or else its file's. */
    GBytes *saved_bytes;
    struct saved_names names;
    struct lazy_file binary;
    struct unpacked *go_binary;
    struct lazy_file debug_file;
    struct lazy_file supplement;
    struct lazy_file package;
    struct unpacked *dwo;
    bool looked_for_go;
    struct go_pclntab go;
    uint64_t shift; /* from the asker's addresses to the file's; known once a file is open */

    /* The batch. */
    const struct symbol_query *queries;
    bool *answered;
    size_t *dwarf_queries; /* the index of each query that went to DWARF */
    struct answer_writer *writer;
    size_t answer_count;
};

static int receive_fd(struct resolver *resolver)
{
    int fd;
    g_bytes_unref(channel_receive(resolver->parent, 0, &fd, &resolver->error));
    return fd;
}

/*
 * Another program's profile has file offsets for addresses, and a debug file does not keep the
 * offsets of its segments. But a mapping of exactly the code's pages can only start at the first.
 */
static bool find_shift(struct code_span assumed, struct code_span code, uint64_t *shift)
{
    *shift = 0;
    if ((!assumed.start && !assumed.end) || assumed.start == code.start)
        return true;
    for (uint64_t page = 4 << 10; page <= 64 << 10; page *= 4) {
        uint64_t start = code.start & -page, end = (code.end + page - 1) & -page;
        *shift = start - assumed.start;
        if (assumed.start % page == 0 && assumed.end - assumed.start == end - start)
            return true;
    }
    return false;
}

static struct unpacked *ask(struct resolver *resolver, enum file_role role, const char *path,
                            struct file_identity expected)
{
    struct file_request request = {RESOLVER_WANTS_FILE, role,
                                   !resolver->setup.names_only && role != ROLE_GO_BINARY, expected,
                                   ""};
    g_strlcpy(request.path, path, sizeof request.path);
    if (resolver->error ||
        !channel_send(resolver->parent, &request, sizeof request, -1, &resolver->error))
        return NULL;
    autofd int elf_fd = receive_fd(resolver);
    autofd int unpacked_fd = elf_fd >= 0 ? receive_fd(resolver) : -1;
    struct unpacked *file =
        unpacked_fd >= 0 ? unpacked_open(elf_fd, unpacked_fd, &resolver->error) : NULL;

    if (file && role <= ROLE_DEBUG_FILE &&
        !find_shift(resolver->setup.assumed_code, file->trailer.code, &resolver->shift)) {
        error_set(&resolver->error, UNSPOOL_ERROR_FAILED,
                  "the profile's mapping does not match the file's code segment");
        g_clear_pointer(&file, unpacked_close);
    }
    return file;
}

static struct unpacked *ask_once(struct resolver *resolver, struct lazy_file *lazy,
                                 enum file_role role, const char *path,
                                 struct file_identity expected)
{
    if (!lazy->asked)
        *lazy = (struct lazy_file){true, ask(resolver, role, path, expected)};
    return lazy->file;
}

static struct unpacked *get_binary(struct resolver *resolver)
{
    return ask_once(resolver, &resolver->binary, ROLE_BINARY, "", (struct file_identity){0});
}

static struct unpacked *get_debug_file(struct resolver *resolver)
{
    struct file_identity expected = debuglink_identity(&resolver->names);
    if (resolver->binary.file)
        expected.build_id = resolver->binary.file->trailer.build_id;
    return ask_once(resolver, &resolver->debug_file, ROLE_DEBUG_FILE, resolver->names.debuglink,
                    expected);
}

static const struct go_pclntab *get_go_table(struct resolver *resolver)
{
    if (!resolver->looked_for_go && !resolver->setup.names_only) {
        resolver->looked_for_go = true;
        const struct unpacked *file = NULL;
        if (!resolver->saved_bytes)
            file = get_binary(resolver) ?: get_debug_file(resolver);
        else if (resolver->names.flags & NAMES_HAS_GO_TABLE)
            file = resolver->go_binary =
                ask(resolver, ROLE_GO_BINARY, "", (struct file_identity){0});
        if (!file || !(file->names.flags & NAMES_HAS_GO_TABLE) ||
            !go_frames_open(&resolver->go, file->elf))
            resolver->go.function_count = 0;
    }
    return resolver->go.function_count ? &resolver->go : NULL;
}

/* Also brings in the debug file's names. */
static const struct dwarf_file *get_dwarf(struct resolver *resolver)
{
    bool has_own = resolver->names.flags & NAMES_HAS_DWARF;
    if (has_own && resolver->setup.names_only)
        return NULL;
    struct unpacked *file = (has_own ? get_binary(resolver) : NULL) ?: get_debug_file(resolver);
    if (!file || resolver->setup.names_only)
        return NULL;
    if (file->supplement_path &&
        ask_once(resolver, &resolver->supplement, ROLE_SUPPLEMENT, file->supplement_path,
                 (struct file_identity){.build_id = file->supplement_id}))
        file->dwarf.supplement = &resolver->supplement.file->dwarf;
    return &file->dwarf;
}

static const struct dwarf_file *open_split(const char *dwo_path, void *context)
{
    struct resolver *resolver = context;
    struct file_identity any = {0};
    struct unpacked *file;
    if (dwo_path) {
        g_clear_pointer(&resolver->dwo, unpacked_close);
        answer_writer_forget_addresses(resolver->writer);
        file = resolver->dwo = ask(resolver, ROLE_DWO, dwo_path, any);
    } else {
        file = ask_once(resolver, &resolver->package, ROLE_PACKAGE, "", any);
    }
    return file ? &file->dwarf : NULL;
}

static void on_stale_dwo(void *context)
{
    struct resolver *resolver = context;
    if (!resolver->error)
        channel_send(resolver->parent, &(uint32_t){RESOLVER_STALE_DWO}, sizeof(uint32_t), -1,
                     &resolver->error);
}

static const char *find_symbol(const struct resolver *resolver, size_t index)
{
    uint64_t elf_vaddr = resolver->queries[index].elf_vaddr + resolver->shift;
    uint64_t function_vaddr = resolver->queries[index].function_vaddr + resolver->shift;
    const struct unpacked *debug_file = resolver->debug_file.file;
    return saved_names_find(&resolver->names, elf_vaddr, function_vaddr)
               ?: (debug_file ? saved_names_find(&debug_file->names, elf_vaddr, function_vaddr)
                              : NULL);
}

/* Go's main.cold is a function of its own, not a part of main. */
static bool is_go_name(const struct resolver *resolver, const char *name)
{
    const struct unpacked *debug_file = resolver->debug_file.file;
    uint32_t flags = resolver->names.flags | (debug_file ? debug_file->names.flags : 0);
    return flags & NAMES_HAS_GO_TABLE && *name != '_';
}

/*
 * The symbol names the outermost frame, where there is one. It is the same with and without DWARF,
 * and gcc leaves the mangled names of static functions out of DWARF. For that reason it also
 * names the frames where that function was inlined into itself.
 */
static void answer(struct resolver *resolver, size_t index, const struct dwarf_frame *found,
                   size_t count)
{
    struct dwarf_frame frames[DWARF_MAX_FRAMES];
    memcpy(frames, found, count * sizeof *frames);
    const char *name = frames[count - 1].function =
        find_symbol(resolver, index) ?: found[count - 1].function;
    for (size_t i = 0; i + 1 < count && symbol_is_mangled(name); i++)
        if (found[i].identity && found[i].identity == found[count - 1].identity &&
            !symbol_is_mangled(found[i].function))
            frames[i].function = name;
    resolver->answered[index] = true;
    if (*name || count > 1 || *frames[0].file)
        answer_writer_add(resolver->writer, index, frames, count,
                          !resolver->setup.keep_mangled && !is_go_name(resolver, name));
    if (++resolver->answer_count % TRIM_EVERY_ANSWERS == 0)
        rss_limit_trim();
}

static void answer_from_go(struct resolver *resolver, size_t count)
{
    const struct go_pclntab *table = get_go_table(resolver);
    for (size_t i = 0; table && i < count; i++) {
        struct dwarf_frame frames[DWARF_MAX_FRAMES];
        size_t depth =
            go_frames_find(table, resolver->queries[i].elf_vaddr + resolver->shift, frames);
        if (depth > 0)
            answer(resolver, i, frames, depth);
    }
}

static void on_dwarf_found(size_t index, const struct dwarf_frame *frames, size_t count,
                           void *context)
{
    struct resolver *resolver = context;
    answer(resolver, resolver->dwarf_queries[index], frames, count);
}

static void answer_from_dwarf(struct resolver *resolver, size_t count)
{
    g_autofree size_t *indexes = resolver->dwarf_queries = g_new(size_t, count);
    size_t left = 0;
    for (size_t i = 0; i < count; i++)
        if (!resolver->answered[i])
            indexes[left++] = i;
    const struct dwarf_file *dwarf = left > 0 ? get_dwarf(resolver) : NULL;
    if (!dwarf)
        return;
    g_autofree uint64_t *elf_vaddrs = g_new(uint64_t, left);
    for (size_t i = 0; i < left; i++)
        elf_vaddrs[i] = resolver->queries[indexes[i]].elf_vaddr + resolver->shift;
    dwarf_lookup(dwarf, elf_vaddrs, left,
                 &(struct dwarf_client){on_dwarf_found, open_split, resolver, on_stale_dwo});
}

static bool answer_batch(struct resolver *resolver, GBytes *batch, GError **error)
{
    size_t count = g_bytes_get_size(batch) / sizeof(struct symbol_query);
    g_autofree bool *answered = g_new0(bool, count);
    autoptr(answer_writer) writer = answer_writer_new(resolver->parent);
    resolver->queries = g_bytes_get_data(batch, NULL);
    resolver->answered = answered;
    resolver->writer = writer;
    if (!resolver->saved_bytes && get_binary(resolver))
        resolver->names = resolver->binary.file->names;

    answer_from_go(resolver, count);
    answer_from_dwarf(resolver, count);
    for (size_t i = 0; i < count; i++)
        if (!answered[i])
            answer(resolver, i, &(struct dwarf_frame){"", "", 0, 0, NULL}, 1);
    if (resolver->error) {
        g_propagate_error(error, resolver->error);
        return false;
    }
    return answer_writer_finish(writer, error);
}

static bool receive_setup(struct resolver *resolver, GError **error)
{
    autofd int names_fd = -1;
    g_autoptr(GBytes) setup =
        channel_receive(resolver->parent, sizeof resolver->setup, &names_fd, error);
    if (!setup)
        return false;
    memcpy(&resolver->setup, g_bytes_get_data(setup, NULL), g_bytes_get_size(setup));
    rss_limit_set(resolver->setup.memory_bytes);
    if (names_fd < 0)
        return true;
    GBytes *bytes = resolver->saved_bytes = rss_limit_map(names_fd, error);
    return bytes && saved_names_open(&resolver->names, g_bytes_get_data(bytes, NULL),
                                     g_bytes_get_size(bytes), error);
}

/* The files stay mapped until the parent closes the channel, which ends the process. */
bool resolver_main(struct channel *parent, GError **error)
{
    static struct resolver resolver = {.names.debuglink = ""};
    resolver.parent = parent;
    if (!receive_setup(&resolver, error))
        return false;
    for (;;) {
        g_autoptr(GBytes) batch =
            channel_receive(parent, MAX_BATCH_QUERIES * sizeof(struct symbol_query), NULL, error);
        if (!batch || !answer_batch(&resolver, batch, error))
            return false;
    }
}
