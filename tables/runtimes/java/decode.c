/* A method's name, its class's source file, and its table from bytecodes to lines. */
#include "tables/runtimes/interface.h"
#include "tables/runtimes/java/layout.h"

#define REPLACEMENT_CHARACTER 0xfffd

struct line_start {
    uint32_t position, line;
};

/* A class file has UTF-16, with each unit in the form of UTF-8. */
static gunichar read_unit(struct cursor *text)
{
    gunichar unit = cursor_u8(text);
    int more = (unit >= 0xc0) + (unit >= 0xe0);
    unit &= more ? 0x3fU >> more : 0xff;
    while (more--)
        unit = unit << 6 | (cursor_u8(text) & 0x3f);
    return unit;
}

static void append_text(GString *text, struct span bytes)
{
    for (struct cursor rest = cursor_over(bytes); cursor_left(&rest);) {
        gunichar character = read_unit(&rest);
        struct cursor after = rest;
        gunichar low = read_unit(&after);
        if (character >> 10 == 0x36 && low >> 10 == 0x37) {
            character = 0x10000 + ((character & 0x3ff) << 10 | (low & 0x3ff));
            rest = after;
        }
        bool is_valid = character && g_unichar_validate(character);
        g_string_append_unichar(text, is_valid ? character : REPLACEMENT_CHARACTER);
    }
}

/* A symbol's memory is reused once its class is unloaded. What is there then is seldom such text.
 */
static bool may_be_symbol(struct span bytes)
{
    for (size_t at = 0, more = 0; at < bytes.size; at++) {
        uint8_t byte = bytes.bytes[at];
        if (byte < ' ' || byte >= 0xf0 || (byte >> 6 == 2) != (more > 0))
            return false;
        more = more ? more - 1 : (size_t)(byte >= 0xc0) + (byte >= 0xe0);
    }
    return true;
}

static uint32_t read_signed(struct cursor *table, uint32_t bias)
{
    uint32_t number = 0, byte = JAVA_LAST_BYTES;
    for (int i = 0; i < JAVA_NUMBER_BYTES && byte >= JAVA_LAST_BYTES; i++) {
        byte = cursor_u8(table);
        number += (byte - bias) << 6 * i;
    }
    return number >> 1 ^ -(number & 1);
}

static int by_position(const void *left, const void *right)
{
    const struct line_start *a = left, *b = right;
    return (a->position > b->position) - (a->position < b->position);
}

/* Each entry is the changes of position and line, in one byte if they fit. 0 ends the table. */
static GArray *read_starts(struct span bytes, uint32_t bias)
{
    GArray *starts = g_array_new(false, false, sizeof(struct line_start));
    struct cursor table = cursor_over(bytes);
    struct line_start start = {0};
    for (uint8_t first; (first = cursor_u8(&table));) {
        start.position += first == 0xff ? read_signed(&table, bias) : first >> 3U;
        start.line += first == 0xff ? read_signed(&table, bias) : first & 7U;
        g_array_append_val(starts, start);
    }
    /* Entries are in no order, so a table that was cut proves no line. */
    if (table.failed)
        g_array_set_size(starts, 0);
    g_array_sort(starts, by_position);
    return starts;
}

/* As the JVM does: the first entry for this very position, or else the last one before it. */
static uint32_t find_line(const GArray *starts, uint32_t position)
{
    const struct line_start *rows = (const struct line_start *)starts->data;
    size_t low = 0;
    for (size_t count = starts->len; count;) {
        size_t half = count / 2;
        bool is_before = rows[low + half].position < position;
        low += is_before ? half + 1 : 0;
        count = is_before ? count - half - 1 : half;
    }
    low += low < starts->len && rows[low].position == position;
    return low && position != JAVA_NO_POSITION ? rows[low - 1].line & UINT16_MAX : 0;
}

bool java_decode(const struct copied_code *code, const uint32_t *positions, size_t count,
                 struct decoded_function *function, uint32_t *lines)
{
    const struct span *parts = code->parts;
    function->first_line = NAME_NEEDS_NO_PLACE;
    if (!parts[JAVA_PART_NAME].size) {
        g_string_append(function->name, "JVM stub");
        return true;
    }

    for (int part = JAVA_PART_NAME; part <= JAVA_PART_SOURCE; part++)
        if (!may_be_symbol(parts[part]))
            return false;

    /* A hidden class, such as a lambda's, has its address in its name. */
    struct span class = parts[JAVA_PART_CLASS];
    append_text(function->name, span_slice(class, 0, span_find(class, SPAN("+0x"))));
    if (parts[JAVA_PART_SOURCE].size) {
        const char *slash = strrchr(function->name->str, '/');
        g_string_append_len(function->file, function->name->str,
                            slash ? slash + 1 - function->name->str : 0);
        append_text(function->file, parts[JAVA_PART_SOURCE]);
    }
    g_strdelimit(function->name->str, "/", '.');
    append_text(g_string_append_c(function->name, '.'), parts[JAVA_PART_NAME]);

    g_autoptr(GArray) starts = read_starts(parts[JAVA_PART_LINES], code->numbers[JAVA_NUMBER_BIAS]);
    for (size_t i = 0; i < count; i++) {
        lines[i] = find_line(starts, positions[i] % JAVA_NEAR_POSITION);
        lines[i] |= lines[i] && positions[i] >= JAVA_NEAR_POSITION ? LINE_IS_GUESSED : 0;
    }
    return true;
}
