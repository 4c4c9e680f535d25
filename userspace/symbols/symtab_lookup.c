#include "symbols/symtab_lookup.h"

#include "binaries/binary.h"
#include "symbols/demangle.h"

#define MAX_PLAIN_NAME_BYTES 1024

bool symtab_lookup(struct symbol_run *run, const struct symbol_subject *subject,
                   const struct symbol_query *queries, size_t count, answer_visitor visit,
                   void *context)
{
    GBytes *saved = subject->binary ? binary_names(subject->binary) : NULL;
    struct saved_names names;
    if (!saved ||
        !saved_names_open(&names, g_bytes_get_data(saved, NULL), g_bytes_get_size(saved), NULL) ||
        names.flags != 0)
        return false;
    g_autofree const char **symbols = g_new(const char *, count);
    for (size_t i = 0; i < count; i++) {
        symbols[i] =
            saved_names_find(&names, queries[i].elf_vaddr, queries[i].function_vaddr) ?: "";
        if (symbol_is_mangled(symbols[i]) ||
            strnlen(symbols[i], MAX_PLAIN_NAME_BYTES) == MAX_PLAIN_NAME_BYTES)
            return false;
    }
    autoptr(finder) finder = finder_new(run, subject);
    if (finder_may_find_debug_file(finder, &names))
        return false;

    g_autoptr(GString) shown = g_string_new(NULL);
    for (size_t i = 0; i < count; i++)
        if (*symbols[i]) {
            demangle(symbols[i], shown);
            visit(i, &(struct symbol_frame){shown->str, symbols[i], "", 0, 0}, 1, context);
        }
    return true;
}
