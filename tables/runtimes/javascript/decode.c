/* A function's name and file. Its lines were found as it was sampled, so positions are lines. */
#include "tables/runtimes/interface.h"
#include "tables/runtimes/javascript/layout.h"

#define REPLACEMENT_CHARACTER 0xfffd

static bool is_surrogate(uint64_t unit, uint64_t first)
{
    return (unit & 0xfc00) == first;
}

/* Latin-1 or UTF-16. */
static void append_piece(GString *text, struct span piece, size_t unit_bytes)
{
    for (size_t at = 0; at + unit_bytes <= piece.size; at += unit_bytes) {
        gunichar character = (gunichar)span_uint(piece, at, unit_bytes);
        gunichar next = (gunichar)span_uint(piece, at + unit_bytes, unit_bytes);
        if (is_surrogate(character, 0xd800) && is_surrogate(next, 0xdc00)) {
            character = 0x10000 + ((character & 0x3ff) << 10 | (next & 0x3ff));
            at += unit_bytes;
        }
        bool is_valid = character && g_unichar_validate(character);
        g_string_append_unichar(text, is_valid ? character : REPLACEMENT_CHARACTER);
    }
}

static bool append_pieces(GString *text, struct span part)
{
    struct cursor pieces = cursor_over(part);
    while (cursor_left(&pieces)) {
        uint64_t head = cursor_uint(&pieces, 2);
        append_piece(text, cursor_span(&pieces, head & ~V8_PIECE_IS_WIDE),
                     head & V8_PIECE_IS_WIDE ? 2 : 1);
    }
    return !pieces.failed;
}

/* A module is named by its URL, which may hold its source, a password, or a query. */
static void tidy_url(GString *file)
{
    g_autofree char *scheme = g_uri_parse_scheme(file->str);
    if (!scheme)
        return;
    if (g_ascii_strcasecmp(scheme, "data") == 0) {
        g_string_assign(file, "data:");
        return;
    }
    g_string_truncate(file, strcspn(file->str, "?#"));
    g_autofree char *path = g_filename_from_uri(file->str, NULL, NULL);
    size_t host_at = strlen(scheme) + strlen("://");
    if (path) {
        g_string_assign(file, path);
    } else if (g_str_has_prefix(file->str + strlen(scheme), "://")) {
        const char *host = file->str + host_at, *user_end = memrchr(host, '@', strcspn(host, "/"));
        g_string_erase(file, (gssize)host_at, user_end ? user_end + 1 - host : 0);
    }
}

bool javascript_decode(const struct copied_code *code, const uint32_t *positions, size_t count,
                       struct decoded_function *function, uint32_t *lines)
{
    static const char *const nameless[] = {
        [V8_IN_SCRIPT] = "(anonymous)",
        [V8_BUILT_IN] = "(built-in)",
        [V8_REGEXP] = "(regular expression)",
        [V8_WASM] = "(WebAssembly)",
    };
    uint32_t kind = code->numbers[V8_NUMBER_KIND];
    if (kind == V8_WASM_FUNCTION) {
        struct span name = code->parts[V8_PART_NAME];
        g_string_append_len(function->name, (const char *)name.bytes, (gssize)name.size);
        if (!name.size)
            g_string_printf(function->name, "wasm-function[%u]",
                            code->numbers[V8_NUMBER_WASM_FUNCTION]);
        return true;
    }
    if (kind >= G_N_ELEMENTS(nameless) ||
        !append_pieces(function->name, code->parts[V8_PART_NAME]) ||
        !append_pieces(function->file, code->parts[V8_PART_FILE]))
        return false;
    if (!function->name->len)
        g_string_assign(function->name, nameless[kind]);
    if (kind != V8_IN_SCRIPT)
        return true;

    tidy_url(function->file);
    if (!function->file->len)
        g_string_assign(function->file, "<anonymous>");
    function->first_line = code->numbers[V8_NUMBER_FIRST_LINE];
    function->first_column = code->numbers[V8_NUMBER_FIRST_COLUMN];
    for (size_t i = 0; i < count; i++)
        lines[i] = positions[i];
    return true;
}
