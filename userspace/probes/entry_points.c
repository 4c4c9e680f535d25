#include "probes/entry_points.h"

#include "symbols/demangle.h"

/* How far to follow a resolver that leaves the choice to other functions. */
#define MAX_RESOLVER_DEPTH 2
#define GOES_TO_VDSO "its calls go to the kernel's vDSO, which cannot be probed"

static void add_entry(GArray *entries, uint64_t elf_vaddr, bool is_clone)
{
    for (guint i = 0; i < entries->len; i++)
        if (g_array_index(entries, struct entry_point, i).elf_vaddr == elf_vaddr)
            return;
    g_array_append_val(entries, ((struct entry_point){elf_vaddr, is_clone}));
}

static bool starts_function(struct code *code, uint64_t elf_vaddr)
{
    return elf_vaddr && code_function_at(code, elf_vaddr).elf_vaddr == elf_vaddr;
}

static bool names_vdso_function(const struct code *code, uint64_t elf_vaddr)
{
    struct span text = image_bytes(&code->image, elf_vaddr);
    return span_starts_with(text, SPAN("__vdso_")) || span_starts_with(text, SPAN("__kernel_"));
}

/*
 * A resolver is the target's code, so we never run it. Whichever function it returns, it has to
 * name it: every function whose address it takes is an implementation.
 */
static bool read_resolver(struct code *code, uint64_t elf_vaddr, unsigned depth, GArray *found,
                          GError **error)
{
    struct region resolver = code_function_at(code, elf_vaddr);
    g_autoptr(GArray) operations = g_array_new(false, false, sizeof(struct operation));
    code_decode(code, resolver, operations);
    const struct operation *first = (const struct operation *)operations->data;
    for (guint i = 0; i < operations->len; i++) {
        uint64_t named = first[i].named_vaddr;
        if (!named || first[i].flow == FLOW_CALL)
            continue;
        if (first[i].loads)
            named = code_pointer_at(code, named);
        if (starts_function(code, named))
            add_entry(found, named, false);
        else if (names_vdso_function(code, named))
            return fail(error, GOES_TO_VDSO);
        else if (named && starts_function(code, code_pointer_at(code, named)))
            return fail(error, "it is an ifunc that chooses from a table; probe its "
                               "implementations by their own names");
    }

    /* What a resolver calls is most often a test of the CPU, and no part of the choice. */
    bool follows_calls = !found->len;
    for (guint i = 0; depth < MAX_RESOLVER_DEPTH && i < operations->len; i++) {
        uint64_t target = first[i].target_vaddr;
        if (target && target - resolver.elf_vaddr >= resolver.span.size &&
            (first[i].flow != FLOW_CALL || follows_calls) &&
            !read_resolver(code, target, depth + 1, found, error))
            return false;
    }
    return true;
}

/* From 2.41, glibc's resolvers take the vDSO's function from the loader, and name only this. */
static bool is_fallback_for_vdso(struct code *code, uint64_t elf_vaddr)
{
    g_autoptr(GArray) operations = g_array_new(false, false, sizeof(struct operation));
    code_decode(code, code_function_at(code, elf_vaddr), operations);
    for (guint i = 0; i < operations->len; i++)
        if (g_array_index(operations, struct operation, i).flow == FLOW_SYSTEM_CALL)
            return true;
    return false;
}

static bool add_implementations(struct code *code, uint64_t resolver_vaddr, GArray *entries,
                                GError **error)
{
    g_autoptr(GArray) found = g_array_new(false, false, sizeof(struct entry_point));
    if (!read_resolver(code, resolver_vaddr, 0, found, error))
        return false;
    if (found->len == 1 &&
        is_fallback_for_vdso(code, g_array_index(found, struct entry_point, 0).elf_vaddr))
        return fail(error, GOES_TO_VDSO);
    for (guint i = 0; i < found->len; i++)
        add_entry(entries, g_array_index(found, struct entry_point, i).elf_vaddr, false);
    return found->len || fail(error, "it is an ifunc whose implementations are not evident; probe "
                                     "them by their own names");
}

/* A `.part` or a `.cold` is not among these: it holds only the rest of a call. */
static bool is_clone_suffix(const char *suffix)
{
    return g_regex_match_simple(
        "^(\\.(constprop|isra|lto_priv|llvm|__uniq|specialized)(\\.\\d+)?)+$", suffix, 0, 0);
}

static bool add_symbol(struct code *code, const char *name, GArray *entries, GError **error)
{
    size_t length = strcspn(name, "@");
    const char *version = name + length + strspn(name + length, "@");
    for (guint i = 0; i < code->symbols->len; i++) {
        const struct code_symbol *symbol = code_symbol(code, i);
        if (strncmp(symbol->name, name, length) != 0 ||
            (*version && !g_str_equal(version, symbol->version)))
            continue;
        const char *suffix = symbol->name + length;
        /* With function multiversioning, the plain name is only the default implementation. */
        if ((symbol->is_ifunc && !*suffix) || g_str_equal(suffix, ".resolver")) {
            if (!add_implementations(code, symbol->elf_vaddr, entries, error))
                return false;
        } else if (!*suffix || (*suffix == '.' && is_clone_suffix(suffix))) {
            add_entry(entries, symbol->elf_vaddr, *suffix);
        }
    }
    return true;
}

/* Without its parameters, a name stands for every overload. */
static bool is_shown_as(const char *shown, const char *name)
{
    size_t length = strlen(name);
    return strncmp(shown, name, length) == 0 && (!shown[length] || shown[length] == '(');
}

static bool add_demangled(struct code *code, const char *name, GArray *entries, GError **error)
{
    g_autoptr(GString) shown = g_string_new(NULL);
    for (guint i = 0; i < code->symbols->len; i++) {
        const char *symbol = code_symbol(code, i)->name;
        demangle(symbol, shown);
        if (g_str_equal(shown->str, symbol) || !is_shown_as(shown->str, name))
            continue;
        /* A part or a clone is shown under its function's name. Rust has dots inside names. */
        const char *dot = strchr(g_str_has_prefix(symbol, "_ZN") && strstr(symbol, "17h")
                                     ? g_strrstr(symbol, "17h")
                                     : symbol,
                                 '.');
        g_autofree char *whole = dot ? g_strndup(symbol, (gsize)(dot - symbol)) : g_strdup(symbol);
        if (!add_symbol(code, whole, entries, error))
            return false;
    }
    return true;
}

GArray *entry_points_find(struct code *code, const char *name, GError **error)
{
    g_autoptr(GArray) entries = g_array_new(false, false, sizeof(struct entry_point));
    if (!add_symbol(code, name, entries, error) ||
        (!entries->len && !add_demangled(code, name, entries, error)))
        return NULL;
    if (!entries->len) {
        error_set(error, UNSPOOL_ERROR_FAILED,
                  "the file defines no function '%s'; give its name as `nm` or a report prints it",
                  name);
        return NULL;
    }
    return g_steal_pointer(&entries);
}
