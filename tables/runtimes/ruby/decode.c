/* Names and lines, from what code.h copied. */
#include "tables/runtimes/interface.h"
#include "tables/runtimes/ruby/layout.h"

/* A class with no constant has a name that holds its address, or whatever the program chose. */
static bool is_constant_path(struct span name)
{
    for (size_t i = 0; i < name.size; i++) {
        uint8_t byte = name.bytes[i];
        if (byte < 0x80 && !g_ascii_isupper(byte) &&
            (i == 0 || !(g_ascii_isalnum(byte) || byte == '_' || byte == ':')))
            return false;
    }
    return name.size;
}

/*
 * How many entries start at or before a word of the code; 0 if that part was not copied. The index
 * begins with those counts, nine to a word. Then each block has the count before it, the counts
 * before its last seven words of bits, and a bit for each position where an entry starts.
 */
static uint64_t entries_up_to(struct span index, uint64_t position)
{
    if (position < RUBY_INDEX_DIRECT_POSITIONS)
        return span_uint(index, position / 9 * 8, 8) >> (position % 9 * 7) & 0x7f;
    position -= RUBY_INDEX_DIRECT_POSITIONS;
    uint64_t at = position / RUBY_INDEX_BLOCK_POSITIONS * RUBY_INDEX_BLOCK_BYTES;
    struct span block = span_slice(index, RUBY_INDEX_DIRECT_BYTES + at, RUBY_INDEX_BLOCK_BYTES);
    if (block.size < RUBY_INDEX_BLOCK_BYTES)
        return 0;
    uint64_t word = position % RUBY_INDEX_BLOCK_POSITIONS / 64;
    uint64_t before = word ? span_uint(block, 8, 8) >> (9 * (word - 1)) & 0x1ff : 0;
    uint64_t starts = span_uint(block, 16 + 8 * word, 8) << (63 - position % 64);
    return span_uint(block, 0, 4) + before + __builtin_popcountll(starts);
}

static struct ruby_line_entry entry_at(const struct copied_code *code, uint64_t position)
{
    struct ruby_line_entry entry = {0};
    struct span index = code->parts[RUBY_PART_LINE_INDEX];
    uint64_t count = index.size ? entries_up_to(index, position) : 1;
    struct span bytes =
        span_slice(code->parts[RUBY_PART_LINE_ENTRIES], (count - 1) * sizeof(entry), sizeof(entry));
    if (bytes.size == sizeof(entry))
        memcpy(&entry, bytes.bytes, sizeof(entry));
    return entry;
}

static uint32_t line_at(const struct copied_code *code, uint32_t position)
{
    uint32_t next = ((position & ~7U) - code->numbers[RUBY_NUMBER_CODE]) / 8;
    uint32_t words = code->numbers[RUBY_NUMBER_CODE_WORDS];
    if (!(position & RUBY_POSITION_KNOWN) || next > words)
        return 0;
    /* The pc is past the instruction that is running. */
    int32_t line = entry_at(code, next ? next - 1 : 0).line;
    /* But just after a jump it is at the target, and the line before that may never have run. */
    if ((position & RUBY_POSITION_INNERMOST) && next < words) {
        struct ruby_line_entry following = entry_at(code, next);
        if (following.line != line && !(following.events & RUBY_EVENTS_RETURN))
            return 0;
    }
    return MAX(line, 0);
}

/* The constant labels under which code can run all differ in length. */
static struct span literal_label(uint32_t size)
{
    static const struct span labels[] = {SPAN_INIT("<main>"), SPAN_INIT("<compiled>"),
                                         SPAN_INIT("singleton class"),
                                         SPAN_INIT("<top (required)>")};
    for (size_t i = 0; i < G_N_ELEMENTS(labels); i++)
        if (labels[i].size == size)
            return labels[i];
    return (struct span){0};
}

static void append(GString *text, struct span part)
{
    if (part.size)
        g_string_append_len(text, (const char *)part.bytes, (gssize)part.size);
}

bool ruby_decode(const struct copied_code *code, const uint32_t *positions, size_t count,
                 struct decoded_function *function, uint32_t *lines)
{
    uint32_t naming = code->numbers[RUBY_NUMBER_NAMING];
    struct span label = code->parts[RUBY_PART_LABEL];
    if (!label.size)
        label = literal_label(naming >> RUBY_NAMING_LITERAL_SHIFT);
    if (!label.size)
        return false;
    if (is_constant_path(code->parts[RUBY_PART_OWNER])) {
        append(function->name, code->parts[RUBY_PART_OWNER]);
        g_string_append_c(function->name, naming & RUBY_NAMING_SINGLETON ? '.' : '#');
    }
    append(function->name, label);
    if (!code->parts[RUBY_PART_PATH].size)
        return true;
    append(function->file, code->parts[RUBY_PART_PATH]);
    /* A file's own code starts at 0 in some versions, and at 1 in others. */
    function->first_line = MAX((int32_t)code->numbers[RUBY_NUMBER_FIRST_LINE], 1);
    for (size_t i = 0; i < count; i++)
        lines[i] = line_at(code, positions[i]);
    return true;
}
