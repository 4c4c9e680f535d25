#include "annotate/instructions.h"

#include "annotate/disassembler.h"
#include "binaries/guarded.h"
#include "profile/intern.h"
#include "report/display_names.h"
#include "tables/table.h"

#include <inttypes.h>

/* Longer code is shown only so near to an instruction that has time. */
#define WHOLE_INSTRUCTIONS 300
#define CONTEXT_INSTRUCTIONS 6

/* The visits that lie in one piece of the binary's code, which the unwind table calls a function.
 */
struct piece {
    uint64_t start_vaddr; /* UINT64_MAX for the visits that are in none */
    GArray *visits;
};

struct row {
    struct row_cost cost;
    const struct profile_line *source; /* the innermost, if the capture has one */
    bool is_shown;
};

const struct profile_mapping *instructions_mapping(const struct subject *subject)
{
    const struct profile *profile = subject->profile;
    g_autofree int64_t *weights = g_new0(int64_t, profile->mappings->len);
    const struct profile_mapping *heaviest = NULL;
    int64_t most = 0;
    for (guint i = 0; i < subject->visits->len; i++) {
        const struct visit *visit = &g_array_index(subject->visits, struct visit, i);
        uint32_t mapping = profile_location(profile, visit->location)->mapping;
        weights[mapping] += visit->weight;
        if (weights[mapping] > most && profile_mapping(profile, mapping)->kind == CODE_NATIVE) {
            most = weights[mapping];
            heaviest = profile_mapping(profile, mapping);
        }
    }
    return heaviest;
}

static void piece_clear(void *piece)
{
    g_array_unref(((struct piece *)piece)->visits);
}

static int by_start(const void *left, const void *right)
{
    const struct piece *a = left, *b = right;
    return (a->start_vaddr > b->start_vaddr) - (a->start_vaddr < b->start_vaddr);
}

static GArray *find_pieces(const struct subject *subject, const struct binary *binary)
{
    const struct profile *profile = subject->profile;
    string_id build_id = profile_find_string(profile, binary_build_id(binary));
    GArray *pieces = array_of(struct piece);
    g_array_set_clear_func(pieces, piece_clear);
    struct intern_index index = {0};
    for (guint i = 0; i < subject->visits->len; i++) {
        const struct visit *visit = &g_array_index(subject->visits, struct visit, i);
        const struct profile_location *location = profile_location(profile, visit->location);
        struct piece key = {0};
        if (profile_mapping(profile, location->mapping)->build_id != build_id)
            continue;
        if (!table_function_start(binary_table(binary), location->address, &key.start_vaddr))
            key.start_vaddr = UINT64_MAX;
        uint32_t at = intern_row(&index, pieces, &key, sizeof(key.start_vaddr));
        struct piece *piece = &g_array_index(pieces, struct piece, at);
        piece->visits = piece->visits ?: array_of(struct visit);
        g_array_append_vals(piece->visits, visit, 1);
    }
    intern_index_clear(&index);
    g_array_sort(pieces, by_start);
    return pieces;
}

static uint32_t size_of(const struct table *table, uint64_t start_vaddr)
{
    uint32_t size = 1;
    for (uint64_t start; size < MAX_DISASSEMBLED_BYTES &&
                         table_function_start(table, start_vaddr + size, &start) &&
                         start == start_vaddr;)
        size++;
    return size;
}

static int holds_address(const void *address, const void *item)
{
    const struct instruction *instruction = item;
    uint64_t elf_vaddr = *(const uint64_t *)address;
    return elf_vaddr < instruction->elf_vaddr
               ? -1
               : elf_vaddr - instruction->elf_vaddr >= instruction->size;
}

/* True if the code is the subject's own, and not of a function that it was inlined into. */
static bool count_rows(const struct profile *profile, const struct piece *piece,
                       const struct instruction *code, size_t count, struct row *rows)
{
    bool is_own = false;
    for (guint i = 0; i < piece->visits->len; i++) {
        const struct visit *visit = &g_array_index(piece->visits, struct visit, i);
        const struct profile_location *location = profile_location(profile, visit->location);
        const struct instruction *found =
            bsearch(&location->address, code, count, sizeof(*code), holds_address);
        is_own |= visit->line == location->first_line + location->line_count - 1;
        if (!found)
            continue;
        size_t at = (size_t)(found - code);
        row_cost_add(&rows[at].cost, visit,
                     visit->is_leaf && rows[at].cost.counted <= visit->sample);
        rows[at].source = profile_line(profile, location->first_line);
        for (size_t near = at - MIN(at, CONTEXT_INSTRUCTIONS);
             near < MIN(count, at + CONTEXT_INSTRUCTIONS + 1); near++)
            rows[near].is_shown = true;
    }
    return is_own;
}

static void write_row(const struct listing *listing, const struct instruction *instruction,
                      const struct row *row)
{
    const struct profile *profile = listing->subject->profile;
    g_autofree char *source = NULL;
    if (row->source && row->source->line) {
        string_id file = profile_function(profile, row->source->function)->file;
        source = g_strdup_printf("%s:%u", name_of_file(profile_string(profile, file)),
                                 row->source->line);
    }
    g_autofree char *untrusted = g_strdup_printf("%-44.*s %s", (int)sizeof(instruction->text),
                                                 instruction->text, source ?: "");
    g_autofree char *text = name_printable(untrusted);
    listing_write_row(listing, &row->cost, "%8" PRIx64 "  %s", instruction->elf_vaddr, text);
}

static void write_unplaced(const struct listing *listing, const struct piece *piece)
{
    struct row_cost cost = {0};
    for (guint i = 0; i < piece->visits->len; i++) {
        const struct visit *visit = &g_array_index(piece->visits, struct visit, i);
        row_cost_add(&cost, visit, visit->is_self);
    }
    listing_write_row(listing, &cost, "%8s  (code whose start the binary does not tell)", "-");
}

static bool write_piece(const struct listing *listing, const struct table *table, int fd,
                        const struct piece *piece, GError **error)
{
    uint32_t file_offset;
    if (!table_file_offset(table, piece->start_vaddr, &file_offset)) {
        write_unplaced(listing, piece);
        return true;
    }
    g_autoptr(GBytes) decoded =
        disassemble(fd, file_offset, size_of(table, piece->start_vaddr), piece->start_vaddr,
                    table_figures(table).machine, error);
    if (!decoded)
        return false;
    const struct instruction *code = g_bytes_get_data(decoded, NULL);
    size_t count = g_bytes_get_size(decoded) / sizeof(*code);
    g_autofree struct row *rows = g_new0(struct row, count);
    bool is_whole = count && count_rows(listing->subject->profile, piece, code, count, rows) &&
                    count <= WHOLE_INSTRUCTIONS;
    for (size_t i = 0; i < count; i++)
        if (is_whole || rows[i].is_shown)
            write_row(listing, &code[i], &rows[i]);
        else if (!i || rows[i - 1].is_shown)
            listing_write_row(listing, NULL, "%8s", "...");
    return true;
}

bool instructions_write(const struct listing *listing, struct binary *binary, GError **error)
{
    g_autoptr(GArray) pieces = find_pieces(listing->subject, binary);
    guardedfd int fd = binary_open_file(binary);
    if (!pieces->len)
        return fail(error, "%s has no samples in %s", listing->subject->name, binary_path(binary));
    if (fd < 0)
        return fail(error, "%s changed while it was read", binary_path(binary));
    listing_write_title(listing);
    g_autofree char *path = name_printable(binary_path(binary));
    listing_write_heading(listing, path, " Address  Instruction");
    for (guint i = 0; i < pieces->len; i++) {
        fputs(i ? "\n" : "", listing->stream);
        if (!write_piece(listing, binary_table(binary), fd, &g_array_index(pieces, struct piece, i),
                         error))
            return false;
    }
    return true;
}
