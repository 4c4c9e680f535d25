/* A code object's names, and its table from bytecode offsets to lines. */
#include "tables/runtimes/interface.h"
#include "tables/runtimes/python/layout.h"

#define REPLACEMENT_CHARACTER 0xfffd

/* The bytecode from the end of the range before to @end is on @line, or on none if that is 0. */
struct line_range {
    uint64_t end;
    uint32_t line;
};

static bool append_text(GString *text, struct span characters, uint32_t unit_bytes)
{
    if (unit_bytes != 1 && unit_bytes != 2 && unit_bytes != 4)
        return false;
    for (size_t at = 0; at + unit_bytes <= characters.size; at += unit_bytes) {
        gunichar character = (gunichar)span_uint(characters, at, unit_bytes);
        bool is_valid = character && g_unichar_validate(character);
        g_string_append_unichar(text, is_valid ? character : REPLACEMENT_CHARACTER);
    }
    return true;
}

static void add_range(GArray *ranges, uint64_t end, int64_t line)
{
    struct line_range range = {end, line > 0 && line <= INT32_MAX ? (uint32_t)line : 0};
    g_array_append_val(ranges, range);
}

/* 3.8 and 3.9: pairs of a length and the change of line after it. The last line has no end. */
static void read_lnotab(struct span bytes, int64_t line, GArray *ranges)
{
    struct cursor table = cursor_over(bytes);
    for (uint64_t end = 0; cursor_left(&table) >= 2; line += cursor_int(&table, 1)) {
        end += cursor_u8(&table);
        add_range(ranges, end, line);
    }
    /* A table is cut only at a whole number of pieces. */
    if (!bytes.size || bytes.size % MAX_CODE_PIECE_BYTES)
        add_range(ranges, PYTHON_NO_POSITION, line);
}

/* 3.10: pairs of a length and the change of line before it. */
static void read_line_table(struct span bytes, int64_t line, GArray *ranges)
{
    enum {
        NO_LINE = -128
    };
    struct cursor table = cursor_over(bytes);
    for (uint64_t end = 0; cursor_left(&table) >= 2;) {
        end += cursor_u8(&table);
        int64_t change = cursor_int(&table, 1);
        line += change == NO_LINE ? 0 : change;
        add_range(ranges, end, change == NO_LINE ? 0 : line);
    }
}

/* Six bits in each byte, lowest first. The number's own lowest bit is its sign. */
static int64_t read_signed_varint(struct cursor *table)
{
    uint64_t value = 0;
    uint8_t byte = 0x40;
    for (unsigned shift = 0; (byte & 0x40) && shift < 36; shift += 6) {
        byte = cursor_u8(table);
        value |= (uint64_t)(byte & 0x3f) << shift;
    }
    return value & 1 ? -(int64_t)(value >> 1) : (int64_t)(value >> 1);
}

/* From 3.11. Only an entry's first byte has its top bit set; the rest are a form and a length. */
static void read_locations(struct span bytes, int64_t line, GArray *ranges)
{
    enum {
        SAME_LINE = 10,
        NO_COLUMNS = 13,
        LONG = 14,
        NO_LINE = 15
    };
    struct cursor table = cursor_over(bytes);
    for (uint64_t end = 0; cursor_left(&table);) {
        uint8_t first = cursor_u8(&table), form = first >> 3 & 15;
        if (!(first & 0x80))
            continue;
        if (form == NO_COLUMNS || form == LONG)
            line += read_signed_varint(&table);
        else if (form > SAME_LINE && form < NO_COLUMNS)
            line += form - SAME_LINE;
        end += 2ULL * ((first & 7) + 1);
        add_range(ranges, end, form == NO_LINE || table.failed ? 0 : line);
    }
}

static uint32_t find_line(const GArray *ranges, uint32_t position)
{
    size_t low = 0, high = ranges->len;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (g_array_index(ranges, struct line_range, middle).end <= position)
            low = middle + 1;
        else
            high = middle;
    }
    return low < ranges->len ? g_array_index(ranges, struct line_range, low).line : 0;
}

bool python_decode(const struct copied_code *code, const uint32_t *positions, size_t count,
                   struct decoded_function *function, uint32_t *lines)
{
    const struct span *parts = code->parts;
    if (!append_text(function->name, parts[PYTHON_PART_NAME], code->numbers[PYTHON_NUMBER_NAME]) ||
        !append_text(function->file, parts[PYTHON_PART_FILE], code->numbers[PYTHON_NUMBER_FILE]))
        return false;
    function->first_line = code->numbers[PYTHON_NUMBER_FIRST_LINE];
    if (code->numbers[PYTHON_NUMBER_LINE_FORMAT] == PYTHON_LINES_ABSENT)
        return true;

    g_autoptr(GArray) ranges = g_array_new(false, false, sizeof(struct line_range));
    if (code->numbers[PYTHON_NUMBER_LINE_FORMAT] < 10)
        read_lnotab(parts[PYTHON_PART_LINES], function->first_line, ranges);
    else if (code->numbers[PYTHON_NUMBER_LINE_FORMAT] == 10)
        read_line_table(parts[PYTHON_PART_LINES], function->first_line, ranges);
    else
        read_locations(parts[PYTHON_PART_LINES], function->first_line, ranges);
    for (size_t i = 0; i < count; i++)
        lines[i] = find_line(ranges, positions[i]);
    return true;
}
