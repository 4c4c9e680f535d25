#include "base/text.h"

#include <stdio.h>
#include <string.h>

/* Line separators and bidirectional overrides change what a terminal shows around them. */
static bool is_control(gunichar c)
{
    return g_unichar_iscntrl(c) || (c >= 0x2028 && c <= 0x202e) || (c >= 0x2066 && c <= 0x2069);
}

/* Most text is. Blocks of a fixed size let the compiler test each in a few instructions. */
static bool is_printable_ascii(const char *text, size_t size)
{
    unsigned char others = 0;
    size_t at = 0;
    for (; at + 16 <= size; at += 16)
        for (size_t i = 0; i < 16; i++)
            others |= (unsigned char)(text[at + i] - ' ') > '~' - ' ';
    for (; at < size; at++)
        others |= (unsigned char)(text[at] - ' ') > '~' - ' ';
    return !others;
}

char *text_printable(const char *untrusted)
{
    if (is_printable_ascii(untrusted, strlen(untrusted)))
        return g_strdup(untrusted);
    char *text = g_utf8_make_valid(untrusted, -1);
    char *out = text;
    for (const char *in = text; *in;) {
        const char *next = g_utf8_next_char(in);
        if ((*in < ' ' || *in > '~') && is_control(g_utf8_get_char(in))) {
            *out++ = '?';
            in = next;
        }
        while (in < next)
            *out++ = *in++;
    }
    *out = '\0';
    return text;
}

bool text_parse_size(const char *text, uint64_t *bytes, GError **error)
{
    g_autoptr(GRegex) pattern =
        g_regex_new("^\\s*(\\d+(?:\\.\\d+)?)\\s*(?:([kmgt])i?)?b?\\s*$", G_REGEX_CASELESS, 0, NULL);
    g_autoptr(GMatchInfo) match = NULL;
    if (!g_utf8_validate(text, -1, NULL) || !g_regex_match(pattern, text, 0, &match))
        return fail_usage(error, "'%s' is not a size such as 512K, 64M or 2G", text);

    g_autofree char *number = g_match_info_fetch(match, 1);
    g_autofree char *unit = g_match_info_fetch(match, 2);
    static const char units[] = "kmgt";
    long power = unit && *unit ? strchr(units, g_ascii_tolower(*unit)) - units + 1 : 0;
    double value = g_ascii_strtod(number, NULL) * (double)(1ULL << (10 * power));
    if (value >= 0x1p62)
        return fail_usage(error, "the size '%s' is too large", text);
    if (value > 0 && value < 0x1p20 && !strpbrk(text, "kmgtbKMGTB"))
        return fail_usage(error, "'%s' could be bytes, K, M or G; add the unit", text);
    *bytes = (uint64_t)value;
    return true;
}

void notice(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *message = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    g_autofree char *line = text_printable(message);
    fprintf(stderr, "unspool: %s\n", line);
}
