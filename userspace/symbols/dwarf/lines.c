#include "symbols/dwarf/lines.h"

#include "symbols/dwarf/index.h"
#include "symbols/rss_limit.h"

#define MAX_PATHS (1 << 20)
#define MAX_PATH_BYTES 4096 /* of each part */

struct line_path {
    const char *name;
    uint64_t folder;
    char *whole; /* made when first asked for */
};

/* Before DWARF 5 both lists count from 1, and end with an empty name. */
static void read_old_paths(struct cursor *header, GArray *paths, bool are_files)
{
    struct line_path path = {.name = ""};
    do {
        g_array_append_val(paths, path);
        path.name = cursor_string(header);
        if (*path.name && are_files) {
            path.folder = cursor_uleb(header);
            cursor_uleb(header); /* time */
            cursor_uleb(header); /* size */
        }
    } while (*path.name && paths->len < MAX_PATHS);
}

static void read_paths(struct cursor *header, GArray *paths, const struct unit *unit,
                       struct encoding encoding)
{
    struct {
        uint64_t content;
        uint16_t form;
    } fields[UINT8_MAX];
    uint8_t field_count = cursor_u8(header);
    for (unsigned i = 0; i < field_count; i++) {
        fields[i].content = cursor_uleb(header);
        fields[i].form = (uint16_t)cursor_uleb(header);
    }
    uint64_t count = cursor_uleb(header);
    if (count > MIN(cursor_left(header), MAX_PATHS))
        return;
    while (paths->len < count) {
        struct line_path path = {.name = ""};
        for (unsigned i = 0; i < field_count; i++) {
            struct value value = form_read(header, fields[i].form, encoding);
            if (fields[i].content == DW_LNCT_path)
                path.name = unit_string(unit, value);
            if (fields[i].content == DW_LNCT_directory_index)
                path.folder = value.number;
        }
        g_array_append_val(paths, path);
    }
}

static void clear_path(void *path)
{
    g_free(((struct line_path *)path)->whole);
}

void line_table_open(struct line_table *table, const struct unit *unit)
{
    *table = (struct line_table){
        .comp_dir = die_string(unit, &unit->root, SLOT_COMP_DIR),
        .code_start = unit->file->code_start,
        .encoding = unit->encoding,
        .folders = g_array_new(false, false, sizeof(struct line_path)),
        .files = g_array_new(false, false, sizeof(struct line_path)),
    };
    g_array_set_clear_func(table->files, clear_path);
    struct cursor rest =
        cursor_at(unit->file->sections[DWARF_LINE], die_number(&unit->root, SLOT_STMT_LIST));
    struct cursor body = cursor_block(&rest, &table->encoding.offset_size);
    uint64_t version = cursor_uint(&body, 2);
    table->encoding.version = (uint8_t)version;
    cursor_skip(&body, version >= 5 ? 2 : 0); /* the sizes of an address and a segment */
    struct cursor header =
        cursor_over(cursor_span(&body, cursor_uint(&body, table->encoding.offset_size)));
    table->instruction_size = cursor_u8(&header);
    cursor_skip(&header, version >= 4 ? 2 : 1); /* operations for each instruction; is_stmt */
    int8_t line_base = (int8_t)cursor_u8(&header);
    uint8_t line_range = cursor_u8(&header);
    table->opcode_base = cursor_u8(&header);
    if (!die_has(&unit->root, SLOT_STMT_LIST) || version < 2 || version > 5 || !line_range ||
        !table->opcode_base)
        return;

    for (int opcode = table->opcode_base; opcode <= UINT8_MAX; opcode++) {
        int special = opcode - table->opcode_base;
        table->steps[opcode].bytes = (uint16_t)(special / line_range * table->instruction_size);
        table->steps[opcode].lines = (int16_t)(line_base + special % line_range);
    }
    table->operand_counts = cursor_span(&header, table->opcode_base - 1U);
    table->program = cursor_rest(&body);
    if (version >= 5) {
        read_paths(&header, table->folders, unit, table->encoding);
        read_paths(&header, table->files, unit, table->encoding);
    } else {
        read_old_paths(&header, table->folders, false);
        read_old_paths(&header, table->files, true);
    }
}

void line_table_clear(struct line_table *table)
{
    g_array_unref(table->folders);
    g_array_unref(table->files);
}

static void append_path_part(GString *path, const char *part)
{
    if (*part == '/')
        g_string_truncate(path, 0);
    else if (*part && path->len && path->str[path->len - 1] != '/')
        g_string_append_c(path, '/');
    g_string_append_len(path, part, (gssize)strnlen(part, MAX_PATH_BYTES));
}

const char *line_table_path(struct line_table *table, uint64_t file)
{
    if (file >= table->files->len)
        return "";
    struct line_path *path = &g_array_index(table->files, struct line_path, file);
    if (!path->whole && *path->name) {
        GString *whole = g_string_new(NULL);
        /* From DWARF 5, folder 0 is the compilation folder itself. */
        if (path->folder != 0 || table->encoding.version < 5)
            append_path_part(whole, table->comp_dir);
        if (path->folder < table->folders->len)
            append_path_part(whole,
                             g_array_index(table->folders, struct line_path, path->folder).name);
        append_path_part(whole, path->name);
        path->whole = g_string_free(whole, false);
    }
    return path->whole ?: "";
}

/* The state machine's registers. */
struct line_state {
    uint64_t elf_vaddr;
    uint32_t file;
    uint32_t line;
};

enum line_event {
    LINE_NO_ROW,
    LINE_ROW,
    LINE_END_OF_SEQUENCE,
};

static enum line_event run_extended(struct cursor *program, struct line_state *state)
{
    struct cursor operation = cursor_over(cursor_span(program, cursor_uleb(program)));
    uint8_t opcode = cursor_u8(&operation);
    if (opcode == DW_LNE_set_address && cursor_left(&operation))
        state->elf_vaddr = cursor_uint(&operation, MIN(cursor_left(&operation), 8));
    return opcode == DW_LNE_end_sequence ? LINE_END_OF_SEQUENCE : LINE_NO_ROW;
}

static inline enum line_event run_opcode(const struct line_table *table, struct cursor *program,
                                         struct line_state *state)
{
    uint8_t opcode = cursor_u8(program);
    if (opcode >= table->opcode_base) {
        state->elf_vaddr += table->steps[opcode].bytes;
        state->line += (uint32_t)table->steps[opcode].lines;
        return LINE_ROW;
    }
    /* With special opcodes these are most of a program, and tests cost less than a jump table. */
    if (opcode == DW_LNS_set_column) {
        cursor_uleb(program);
        return LINE_NO_ROW;
    }
    if (opcode == DW_LNS_negate_stmt)
        return LINE_NO_ROW;
    switch (opcode) {
    case 0:
        return run_extended(program, state);
    case DW_LNS_copy:
        return LINE_ROW;
    case DW_LNS_advance_pc:
        state->elf_vaddr += cursor_uleb(program) * table->instruction_size;
        break;
    case DW_LNS_advance_line:
        state->line += (uint32_t)cursor_sleb(program);
        break;
    case DW_LNS_set_file:
        state->file = (uint32_t)cursor_uleb(program);
        break;
    case DW_LNS_const_add_pc:
        state->elf_vaddr += table->steps[UINT8_MAX].bytes;
        break;
    case DW_LNS_fixed_advance_pc:
        state->elf_vaddr += cursor_uint(program, 2);
        break;
    default:
        for (uint64_t left = span_uint(table->operand_counts, opcode - 1U, 1); left > 0; left--)
            cursor_uleb(program);
    }
    return LINE_NO_ROW;
}

void line_table_find(const struct line_table *table, const uint64_t *elf_vaddrs, size_t count,
                     struct line_row *rows)
{
    const struct line_state initial = {.file = 1, .line = 1};
    struct line_state state = initial, row = initial;
    struct cursor program = cursor_over(table->program);
    const uint8_t *trimmed_at = program.next;
    bool in_sequence = false;
    size_t next = 0; /* the first address that the sequence has not passed */
    for (size_t missing = count; missing > 0 && cursor_left(&program);) {
        enum line_event event = run_opcode(table, &program, &state);
        if (event == LINE_NO_ROW)
            continue;
        if (!in_sequence)
            next = state.elf_vaddr < table->code_start
                       ? count
                       : count_below(elf_vaddrs, count, 1, state.elf_vaddr);
        /* A row reaches up to the next one, so of several at one address the last counts. */
        for (; next < count && elf_vaddrs[next] < state.elf_vaddr; next++)
            if (!rows[next].found) {
                rows[next] = (struct line_row){true, row.file, row.line};
                missing--;
            }
        row = state;
        in_sequence = event == LINE_ROW;
        if (!in_sequence)
            state = initial;
        rss_limit_trim_behind(program.next, &trimmed_at);
    }
}
