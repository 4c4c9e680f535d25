/* Names as PHP's own backtraces give them: `function`, `Class::method`, `{closure}`, `{main}`. */
#include "tables/runtimes/interface.h"
#include "tables/runtimes/php/layout.h"

/* After a null byte, the name of an anonymous class goes on with where it was declared. */
static void append_name(GString *text, struct span name)
{
    if (name.size)
        g_string_append_len(text, (const char *)name.bytes, (gssize)span_find(name, SPAN("\0")));
}

bool php_decode(const struct copied_code *code, const uint32_t *positions, size_t count,
                struct decoded_function *function, uint32_t *lines)
{
    if (code->parts[PHP_PART_CLASS].size) {
        append_name(function->name, code->parts[PHP_PART_CLASS]);
        g_string_append(function->name, "::");
    }
    struct span name = code->parts[PHP_PART_NAME];
    append_name(function->name, name.size ? name : SPAN("{main}"));
    append_name(function->file, code->parts[PHP_PART_FILE]);
    function->first_line = code->numbers[PHP_NUMBER_FIRST_LINE];
    for (size_t i = 0; i < count; i++)
        lines[i] = positions[i];
    return true;
}
