#include "stacks/kallsyms.h"

#include <inttypes.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

struct symbol {
    uint64_t address;
    const char *name;
    const char *module; /* in brackets, or "" */
    bool is_code;
};

struct kallsyms {
    char *text;
    GArray *symbols; /* by address */
};

static int by_address(const void *left, const void *right)
{
    const struct symbol *a = left, *b = right;
    return (a->address > b->address) - (a->address < b->address);
}

struct kallsyms *kallsyms_parse(char *text)
{
    struct kallsyms *kallsyms = g_new(struct kallsyms, 1);
    *kallsyms = (struct kallsyms){text, g_array_new(false, false, sizeof(struct symbol))};
    for (char *line; (line = strsep(&text, "\n"));) {
        struct symbol symbol = {.address = strtoull(strsep(&line, " "), NULL, 16)};
        const char *type = strsep(&line, " ");
        symbol.name = strsep(&line, "\t");
        if (!symbol.address || !symbol.name)
            continue;
        symbol.module = line ?: "";
        symbol.is_code = strpbrk(type, "tTwW") && !g_str_equal(symbol.name, "_etext");
        g_array_append_val(kallsyms->symbols, symbol);
    }
    g_array_sort(kallsyms->symbols, by_address);
    return kallsyms;
}

void kallsyms_free(struct kallsyms *kallsyms)
{
    g_array_unref(kallsyms->symbols);
    g_free(kallsyms->text);
    g_free(kallsyms);
}

uint64_t kallsyms_address(const struct kallsyms *kallsyms, const char *name)
{
    const struct symbol *symbols = (void *)kallsyms->symbols->data;
    for (unsigned i = 0; i < kallsyms->symbols->len; i++)
        if (g_str_equal(symbols[i].name, name))
            return symbols[i].address;
    return 0;
}

char *kallsyms_describe(const struct kallsyms *kallsyms, uint64_t kernel_address)
{
    const struct symbol *symbols = (void *)kallsyms->symbols->data;
    unsigned after = 0;
    for (unsigned end = kallsyms->symbols->len; after < end;) {
        unsigned middle = after + (end - after) / 2;
        if (symbols[middle].address <= kernel_address)
            after = middle + 1;
        else
            end = middle;
    }
    if (after == 0 || after == kallsyms->symbols->len)
        return NULL;

    /*
     * The file has no sizes. The next symbol bounds a function only within one module, and not
     * between BPF programs, where others may have been unloaded.
     */
    const struct symbol *symbol = &symbols[after - 1], *next = &symbols[after];
    if (!symbol->is_code || !g_str_equal(symbol->module, next->module) ||
        g_str_equal(symbol->module, "[bpf]"))
        return NULL;
    return g_strdup_printf("%s+0x%" PRIx64 "/0x%" PRIx64 "%s%s", symbol->name,
                           kernel_address - symbol->address, next->address - symbol->address,
                           *symbol->module ? " " : "", symbol->module);
}
