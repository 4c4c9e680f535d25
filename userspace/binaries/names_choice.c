#include "binaries/names_choice.h"

#include <string.h>
#include <xxhash.h>

#define MAX_NAME_BYTES UINT16_MAX
#define UNDERSCORES (DEMERIT_OLD_VERSION - DEMERIT_UNDERSCORE)

void candidates_add(GArray *candidates, struct candidate candidate)
{
    const char *name = candidate.name;
    size_t length = strnlen(name, MAX_NAME_BYTES);
    /* In .symtab the version is part of the name: @@ is the default, @ an old one. */
    const char *version = memchr(name, '@', length);
    if (version && version[1] != '@')
        candidate.demerits |= DEMERIT_OLD_VERSION;
    candidate.name_length = (uint16_t)(version ? (size_t)(version - name) : length);
    for (size_t i = 0; i < 8 && name[i] == '_'; i++)
        candidate.demerits += DEMERIT_UNDERSCORE;
    if (!(candidate.demerits & DEMERIT_SYMBOL))
        candidate.demerits = 0;
    if (candidate.name_length)
        g_array_append_val(candidates, candidate);
}

static int compare_addresses(const void *left, const void *right)
{
    const struct candidate *a = left, *b = right;
    return (a->elf_vaddr > b->elf_vaddr) - (a->elf_vaddr < b->elf_vaddr);
}

static bool is_better(const struct candidate *a, const struct candidate *b)
{
    if (a->demerits != b->demerits)
        return a->demerits < b->demerits;
    if (a->name_length != b->name_length)
        return a->name_length < b->name_length;
    return memcmp(a->name, b->name, a->name_length) < 0;
}

static bool is_internal(const struct candidate *candidate)
{
    return (candidate->demerits & UNDERSCORES) >= 2 * DEMERIT_UNDERSCORE;
}

static void *name_key(const char *name, size_t length)
{
    return GSIZE_TO_POINTER(XXH3_64bits(name, length));
}

/*
 * Keeps the best alias at each address, and gives overlaps to the symbol that starts first.
 * Notes in @public_names, unless it is NULL, what replaced each internal alias.
 */
static void choose_candidates(GArray *candidates, GHashTable *public_names)
{
    struct candidate *all = (struct candidate *)candidates->data;
    uint64_t covered_end = 0;
    guint kept = 0;
    for (guint i = 0; i < candidates->len;) {
        guint first = i;
        struct candidate best = all[i];
        while (++i < candidates->len && all[i].elf_vaddr == best.elf_vaddr)
            if (is_better(&all[i], &best))
                best = all[i];
        for (guint alias = first; public_names && alias < i; alias++)
            if (is_internal(&all[alias]) && all[alias].name != best.name)
                g_hash_table_insert(public_names, name_key(all[alias].name, all[alias].name_length),
                                    (void *)best.name);
        uint64_t end = best.elf_vaddr + best.size;
        if (best.elf_vaddr < covered_end && end <= covered_end)
            continue;
        best.elf_vaddr = MAX(best.elf_vaddr, covered_end);
        best.size = (uint32_t)(end - best.elf_vaddr);
        covered_end = end;
        all[kept++] = best;
    }
    candidates->len = kept;
}

/* Where the name of an internal function's part leaves the function's, or NULL. */
static const char *part_dot(const struct candidate *part)
{
    return is_internal(part) && !part->name[part->name_length]
               ? memchr(part->name, '.', part->name_length)
               : NULL;
}

/* A compiler names a function's parts after an internal alias: __libc_malloc.cold is malloc's. */
static void rename_parts(GArray *candidates, GHashTable *public_names)
{
    for (guint i = 0; i < candidates->len; i++) {
        struct candidate *part = &g_array_index(candidates, struct candidate, i);
        const char *dot = part_dot(part);
        const char *name = dot ? g_hash_table_lookup(
                                     public_names, name_key(part->name, (size_t)(dot - part->name)))
                               : NULL;
        if (name) {
            part->name = name;
            part->name_length = (uint16_t)MIN(strcspn(name, "@"), MAX_NAME_BYTES);
            part->suffix = dot;
        }
    }
}

bool candidates_need_aliases(const GArray *candidates)
{
    for (guint i = 0; i < candidates->len; i++)
        if (part_dot(&g_array_index(candidates, struct candidate, i)))
            return true;
    return false;
}

/*
 * Start-up code such as _start and _init has neither sizes nor CFI. In a table that lists every
 * function, the few bytes from such a label to the next symbol of its section can only be its own.
 */
static void size_labels(GArray *candidates, const struct name_source *source)
{
    struct candidate *all = (struct candidate *)candidates->data;
    for (guint i = 0; i < candidates->len; i++) {
        if (all[i].size)
            continue;
        uint64_t end = i + 1 < candidates->len ? all[i + 1].elf_vaddr : UINT64_MAX;
        for (size_t section = 0; section < MAX_CODE_SECTIONS; section++)
            if (source->facts.code_section_ends[section] > all[i].elf_vaddr)
                end = MIN(end, source->facts.code_section_ends[section]);
        if (end - all[i].elf_vaddr <= MAX_LABEL_REACH_BYTES)
            all[i].size = (uint32_t)(end - all[i].elf_vaddr);
    }
}

/* Both are in order of address, and @candidates stays so. */
static void merge_candidates(GArray *candidates, const GArray *more)
{
    guint left = candidates->len;
    g_array_set_size(candidates, left + more->len);
    struct candidate *all = (struct candidate *)candidates->data;
    for (guint right = more->len; right > 0;) {
        const struct candidate *last = &g_array_index(more, struct candidate, right - 1);
        guint end = left + right - 1;
        bool is_own = left > 0 && all[left - 1].elf_vaddr > last->elf_vaddr;
        all[end] = is_own ? all[--left] : *last;
        right -= !is_own;
    }
}

static void add_plt_stubs(GArray *candidates, const struct name_source *source)
{
    g_autoptr(GArray) stubs = name_source_plt_stubs(source);
    g_autoptr(GArray) named = g_array_new(false, false, sizeof(struct candidate));
    for (guint i = 0; i < stubs->len; i++) {
        struct plt_stub stub = g_array_index(stubs, struct plt_stub, i);
        struct candidate resolver = {.elf_vaddr = stub.resolver_vaddr};
        guint index;
        if (!stub.name && g_array_binary_search(candidates, &resolver, compare_addresses, &index))
            stub.name = g_array_index(candidates, struct candidate, index).name;
        candidates_add(named, (struct candidate){.elf_vaddr = stub.elf_vaddr,
                                                 .size = stub.size,
                                                 .name = stub.name ?: "",
                                                 .suffix = "@plt"});
    }
    g_array_sort(named, compare_addresses);
    merge_candidates(candidates, named);
}

void candidates_settle(GArray *candidates, const struct name_source *source, bool lists_statics)
{
    g_autoptr(GHashTable) public_names = g_hash_table_new(NULL, NULL);
    g_array_sort(candidates, compare_addresses);
    choose_candidates(candidates, public_names);
    rename_parts(candidates, public_names);
    add_plt_stubs(candidates, source);
    choose_candidates(candidates, NULL);
    if (lists_statics)
        size_labels(candidates, source);
}
