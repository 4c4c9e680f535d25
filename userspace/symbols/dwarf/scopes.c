#include "symbols/dwarf/scopes.h"

#include "symbols/demangle.h"
#include "symbols/dwarf/index.h"
#include "symbols/rss_limit.h"

#define MAX_ORIGIN_HOPS 16
#define PREFETCH_BYTES 4096

/* A scope whose children are being read. */
struct open_scope {
    uint32_t scope;
    uint32_t function; /* the outermost scope of its chain of callers */
    uint64_t depth;    /* of its children */
};

struct scope_search {
    const struct unit *unit;
    const uint64_t *elf_vaddrs;
    size_t count;
    uint32_t *innermost;
    size_t missing;
    GArray *scopes;
    /*
     * Most functions lie directly in the unit or a namespace, so a first pass jumps over types and
     * other functions, which are most of the bytes. Local classes and lambdas need a second.
     */
    bool thorough;
    bool jumped;

    struct cursor cursor;
    const uint8_t *prefetched;
    uint64_t depth;
    struct open_scope open[DWARF_MAX_FRAMES];
    unsigned open_count;
};

struct claim {
    struct scope_search *search;
    const struct open_scope *caller; /* NULL for a function */
    bool made;
};

/* A function claims the addresses that are free, and an inlined call those of its own function. */
static void claim_range(uint64_t start_vaddr, uint64_t end_vaddr, void *context)
{
    struct claim *claim = context;
    struct scope_search *search = claim->search;
    size_t i = count_below(search->elf_vaddrs, search->count, 1, start_vaddr);
    for (; i < search->count && search->elf_vaddrs[i] < end_vaddr; i++) {
        uint32_t owner = search->innermost[i];
        if (claim->caller ? owner == NO_SCOPE || owner < claim->caller->function
                          : owner != NO_SCOPE)
            continue;
        search->missing -= owner == NO_SCOPE;
        search->innermost[i] = search->scopes->len;
        claim->made = true;
    }
}

/* Adds and opens a scope if the entry holds any of the addresses. */
static bool claim_entry(struct scope_search *search, const uint8_t *entry, const struct die *die,
                        bool is_inlined)
{
    struct claim claim = {search, is_inlined ? &search->open[search->open_count - 1] : NULL, false};
    die_visit_ranges(search->unit, die, claim_range, &claim);
    if (!claim.made)
        return false;
    uint32_t index = search->scopes->len;
    struct scope scope = {
        .entry = entry,
        .caller = is_inlined ? claim.caller->scope : NO_SCOPE,
        .call_file = (uint32_t)die_number(die, SLOT_CALL_FILE),
        .call_line = (uint32_t)die_number(die, SLOT_CALL_LINE),
    };
    g_array_append_val(search->scopes, scope);
    search->open[search->open_count++] =
        (struct open_scope){index, is_inlined ? claim.caller->function : index, search->depth + 1};
    return true;
}

static bool is_unit_reference(uint16_t form)
{
    return form >= DW_FORM_ref1 && form <= DW_FORM_ref_udata;
}

/* Only entries that say where their children end can be jumped over. clang's never do. */
static bool may_jump_over(const struct scope_search *search, const struct abbrev *abbrev)
{
    if (!(abbrev->slots & 1U << SLOT_SIBLING))
        return false;
    switch (abbrev->tag) {
    case DW_TAG_namespace:
    case DW_TAG_module:
    case DW_TAG_lexical_block:
    case DW_TAG_try_block:
    case DW_TAG_catch_block:
        return false;
    case DW_TAG_subprogram:
    case DW_TAG_class_type:
    case DW_TAG_structure_type:
    case DW_TAG_union_type:
    case DW_TAG_enumeration_type:
        return !search->thorough;
    default:
        return true;
    }
}

static bool jump_to(struct scope_search *search, struct value sibling)
{
    struct cursor target = cursor_at(search->unit->bytes, sibling.number);
    if (!is_unit_reference(sibling.form) || !target.next || target.next <= search->cursor.next)
        return false;
    /* Each jump would miss the cache, and the next ones land close by. */
    const uint8_t *horizon = target.next + MIN(cursor_left(&target), PREFETCH_BYTES);
    search->prefetched = MAX(search->prefetched, target.next);
    for (; search->prefetched < horizon; search->prefetched += 64)
        __builtin_prefetch(search->prefetched);
    search->cursor = target;
    search->jumped = true;
    return true;
}

/* Returns whether the entry's children come next. */
static bool visit_entry(struct scope_search *search, const uint8_t *entry,
                        const struct abbrev *abbrev)
{
    bool is_inlined = abbrev->tag == DW_TAG_inlined_subroutine && search->open_count > 0;
    bool may_claim = (is_inlined || abbrev->tag == DW_TAG_subprogram) &&
                     abbrev->slots & (1U << SLOT_LOW_PC | 1U << SLOT_RANGES) &&
                     search->open_count < DWARF_MAX_FRAMES;
    bool may_jump = may_jump_over(search, abbrev);
    if (!may_claim && !may_jump) {
        unit_skip_die(search->unit, abbrev, &search->cursor);
        return abbrev->has_children;
    }
    if (!may_claim && abbrev->sibling_at != SIZE_VARIES) {
        uint64_t sibling = span_uint(cursor_rest(&search->cursor), abbrev->sibling_at, 4);
        if (jump_to(search, (struct value){.number = sibling, .form = DW_FORM_ref4}))
            return false;
    }
    struct die die;
    unit_read_die(search->unit, abbrev, &search->cursor, &die);
    if (may_claim && claim_entry(search, entry, &die, is_inlined))
        return abbrev->has_children;
    return !(may_jump && jump_to(search, die.values[SLOT_SIBLING])) && abbrev->has_children;
}

static void search_unit(struct scope_search *search)
{
    search->cursor = cursor_over(search->unit->children);
    search->depth = 1;
    search->open_count = 0;
    const uint8_t *trimmed_at = search->cursor.next;
    while (search->depth > 0 && cursor_left(&search->cursor) &&
           (search->missing > 0 || search->open_count > 0)) {
        const uint8_t *entry = search->cursor.next;
        const struct abbrev *abbrev = unit_read_code(search->unit, &search->cursor);
        if (!abbrev)
            search->depth--;
        else if (visit_entry(search, entry, abbrev))
            search->depth++;
        if (search->open_count > 0 && search->open[search->open_count - 1].depth > search->depth)
            search->open_count--;
        rss_limit_trim_behind(entry, &trimmed_at);
    }
}

GArray *scopes_find(const struct unit *unit, const uint64_t *elf_vaddrs, size_t count,
                    uint32_t *innermost)
{
    for (size_t i = 0; i < count; i++)
        innermost[i] = NO_SCOPE;
    struct scope_search search = {
        .unit = unit,
        .elf_vaddrs = elf_vaddrs,
        .count = count,
        .innermost = innermost,
        .missing = count,
        .prefetched = unit->bytes.bytes,
        .scopes = g_array_new(false, false, sizeof(struct scope)),
    };
    search_unit(&search);
    search.thorough = true;
    if (search.jumped)
        search_unit(&search);
    return search.scopes;
}

/* The entry that @reference leads to from *@unit. If that is another unit's, it opens @other. */
static struct cursor follow(const struct unit **unit, struct value reference, struct unit *other,
                            struct abbrev_cache *cache)
{
    if (is_unit_reference(reference.form))
        return cursor_at((*unit)->bytes, reference.number);

    bool is_shared = reference.form == DW_FORM_GNU_ref_alt || reference.form == DW_FORM_ref_sup4 ||
                     reference.form == DW_FORM_ref_sup8;
    const struct dwarf_file *file = is_shared ? (*unit)->file->supplement : (*unit)->file;
    if (!file || (!is_shared && reference.form != DW_FORM_ref_addr))
        return (struct cursor){0};
    uint64_t unit_offset = index_unit_of_entry(file, reference.number);
    unit_clear(other);
    if (!unit_open(other, file, unit_offset, cache))
        return (struct cursor){0};
    *unit = other;
    return cursor_at(other->bytes, reference.number - unit_offset);
}

/*
 * In C, a linkage name is an internal alias, which nobody would search for. The language is asked
 * first because reading a string often faults a page in.
 */
static bool prefers_linkage_name(const struct unit *unit, const char *linkage_name)
{
    switch (die_number(&unit->root, SLOT_LANGUAGE)) {
    case DW_LANG_C_plus_plus:
    case DW_LANG_C_plus_plus_11:
    case DW_LANG_C_plus_plus_14:
    case DW_LANG_Rust:
        return true;
    default:
        return symbol_is_mangled(linkage_name);
    }
}

static const char *find_name(struct scope *scope, const struct unit *unit, struct unit *other,
                             struct abbrev_cache *cache)
{
    const char *name = "";
    struct cursor entry = cursor_at(unit->bytes, (uint64_t)(scope->entry - unit->bytes.bytes));
    for (int hops = 0; hops < MAX_ORIGIN_HOPS && cursor_left(&entry); hops++) {
        scope->named_at = entry.next;
        const struct abbrev *abbrev = unit_read_code(unit, &entry);
        if (!abbrev)
            break;
        struct die die;
        unit_read_die(unit, abbrev, &entry, &die);
        scope->start_line = scope->start_line ?: (uint32_t)die_number(&die, SLOT_DECL_LINE);
        const char *linkage_name = die_string(unit, &die, SLOT_LINKAGE_NAME);
        if (die_has(&die, SLOT_LINKAGE_NAME) && prefers_linkage_name(unit, linkage_name))
            return linkage_name;
        name = *name ? name : die_string(unit, &die, SLOT_NAME);
        if (!die_has(&die, SLOT_ORIGIN))
            return *name ? name : linkage_name;
        entry = follow(&unit, die.values[SLOT_ORIGIN], other, cache);
    }
    return name;
}

const char *scope_name(struct scope *scope, const struct unit *unit, struct abbrev_cache *cache)
{
    if (!scope->name) {
        struct unit other;
        other.abbrevs = NULL;
        scope->name = find_name(scope, unit, &other, cache);
        unit_clear(&other);
        rss_limit_trim();
    }
    return scope->name;
}
