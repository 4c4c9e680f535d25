#include "probes/allocators.h"

#include "probes/cheap_place.h"
#include "probes/cheap_return.h"

/* How many functions `operator new` may hand its call on to. */
#define MAX_TAIL_CALLED 64
#define MAX_NAME_BYTES 32
#define MAX_STUB_BYTES 24

/* jemalloc can be built with a prefix, as for Rust; tcmalloc and mimalloc have both forms. */
#define PREFIX "(?:je_|_rjem_|tc_|mi_)?"

static const struct {
    const char *pattern;
    enum heap_call call;
    unsigned arguments;
} functions[] = {
    {PREFIX "(?:c?free|free_(?:aligned_)?sized|s?dallocx)|mi_free_(?:size|aligned|size_aligned)|"
            "_Zd[la]Pv(?:m)?(?:St11align_val_t)?(?:RKSt9nothrow_t)?",
     HEAP_FREE, 1},
    {"munmap", HEAP_MUNMAP, 2},
    {PREFIX "(?:malloc|p?valloc|mallocx)|mi_[mz]alloc(?:_aligned|_small)?", HEAP_MALLOC, 1},
    {PREFIX "calloc|mi_(?:mallocn|calloc_aligned)", HEAP_CALLOC, 2},
    {PREFIX "(?:memalign|aligned_alloc)", HEAP_MEMALIGN, 2},
    {PREFIX "posix_memalign", HEAP_POSIX_MEMALIGN, 3},
    {PREFIX "(?:realloc|rallocx)|mi_(?:realloc_aligned|rezalloc)", HEAP_REALLOC, 2},
    {PREFIX "reallocarray|mi_(?:reallocn|recalloc)", HEAP_REALLOCARRAY, 3},
    {"_Zn[wa]m(?:St11align_val_t)?(?:RKSt9nothrow_t)?|mi_new(?:_aligned)?(?:_nothrow)?", HEAP_NEW,
     1},
    {"mmap(?:64)?", HEAP_MMAP, 4},
    {"mremap", HEAP_MREMAP, 3},
};

struct search {
    struct code *code;
    GArray *sites;
    GHashTable *placed; /* the entries that have their probes */
};

static bool defines(const struct code *code, const char *pattern)
{
    g_autoptr(GPatternSpec) spec = g_pattern_spec_new(pattern);
    for (guint i = 0; i < code->symbols->len; i++)
        if (g_pattern_spec_match_string(spec, code_symbol(code, i)->name))
            return true;
    return false;
}

/* A linker keeps only the functions that are called, so no one name is sure to be there. */
static bool has_allocator(const struct code *code)
{
    static const char *const signs[] = {"mi_malloc*", "tc_new*", "tc_malloc", "je_malloc*",
                                        "_rjem_malloc*"};
    for (size_t i = 0; i < G_N_ELEMENTS(signs); i++)
        if (defines(code, signs[i]))
            return true;
    return defines(code, "malloc");
}

static bool has_own_new(const struct code *code)
{
    return defines(code, "mallocx") || defines(code, "je_mallocx") || defines(code, "tc_new*") ||
           defines(code, "mi_new*") || defines(code, "TCMallocInternalNew");
}

static bool is_in_plt(const struct code *code, uint64_t elf_vaddr)
{
    for (enum name_part part = PART_PLT; part < PART_COUNT; part++)
        if (code->source.parts[part] &&
            elf_vaddr - code->source.facts.part_vaddrs[part] < code->source.parts[part]->d_size)
            return true;
    return false;
}

/* Where the PLT stub at @elf_vaddr leads, or 0 if that is another file. */
static uint64_t past_stub(struct code *code, uint64_t elf_vaddr)
{
    g_autoptr(GArray) stub = g_array_new(false, false, sizeof(struct operation));
    struct span bytes = span_slice(image_bytes(&code->image, elf_vaddr), 0, MAX_STUB_BYTES);
    code_decode(code, (struct region){elf_vaddr, bytes}, stub);
    for (guint i = 0; i < stub->len; i++) {
        const struct operation *operation = &g_array_index(stub, struct operation, i);
        if (operation->loads && operation->named_vaddr)
            return code_pointer_at(code, operation->named_vaddr);
    }
    return 0;
}

/* Probes each return instruction that ends a call of @entry_vaddr, through any tail calls. */
static bool place_returns(struct search *search, uint64_t entry_vaddr, GHashTable *seen)
{
    struct code *code = search->code;
    if (!entry_vaddr || !code_function_at(code, entry_vaddr).span.size ||
        !g_hash_table_add(seen, GSIZE_TO_POINTER(entry_vaddr)))
        return true;
    autobody body;
    body_read(code, (struct entry_point){entry_vaddr, false}, &body);
    union probe_cookie cookie = {.heap_call = HEAP_NEW_RETURN,
                                 .value_reg = code->convention->result_reg & 31};
    bool placed = g_hash_table_size(seen) <= MAX_TAIL_CALLED;
    for (guint i = 0; placed && i < body.operations->len; i++) {
        const struct operation *operation = operation_in(&body, i);
        bool jumps = operation->flow == FLOW_JUMP || operation->flow == FLOW_BRANCH;
        /* A body can take the PLT for a part of itself. */
        if (is_in_plt(code, operation->elf_vaddr))
            continue;
        uint64_t target = jumps && operation->loads ? code_pointer_at(code, operation->named_vaddr)
                                                    : operation->target_vaddr;
        if (operation->flow == FLOW_RETURN)
            placed = cheap_return_add(search->sites, code, &body, operation, cookie);
        else if (jumps && is_in_plt(code, target))
            placed = place_returns(search, past_stub(code, target), seen);
        else if (jumps && !operation_at(&body, target))
            placed = place_returns(search, target, seen);
    }
    return placed;
}

static bool place_function(struct search *search, uint64_t entry_vaddr, enum heap_call call,
                           unsigned arguments)
{
    struct code *code = search->code;
    autobody body;
    body_read(code, (struct entry_point){entry_vaddr, false}, &body);
    union probe_cookie cookie = {.heap_call = call & 15};
    const struct operation *spot =
        cheap_place(code, &body, (struct needs){arguments, call >= HEAP_NEW}, &cookie);
    if (!site_add(search->sites, code, spot, cookie))
        return false;
    if (call == HEAP_NEW) {
        g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);
        return place_returns(search, entry_vaddr, seen);
    }
    return call < HEAP_NEW ||
           site_add(search->sites, code, spot,
                    (union probe_cookie){.heap_call = HEAP_RETURN,
                                         .trap = TRAP_RETURN,
                                         .value_reg = code->convention->result_reg & 31});
}

/* Quick, since a program can have a million symbols. */
static bool may_match(const char *name, bool own_new)
{
    if (name[0] == '_' && name[1] == 'Z')
        return own_new && (name[2] == 'n' || name[2] == 'd');
    return strnlen(name, MAX_NAME_BYTES) < MAX_NAME_BYTES;
}

/* As jemalloc's `operator delete` does to `free`. One probe then serves both. */
static bool only_jumps_to_family(struct code *code, struct entry_point entry, const GRegex *family)
{
    autobody body;
    body_read(code, entry, &body);
    const struct operation *first = operation_at(&body, entry.elf_vaddr);
    uint64_t target = first && first->flow == FLOW_JUMP ? first->target_vaddr : 0;
    if (is_in_plt(code, target))
        target = past_stub(code, target);
    for (guint i = 0; target && i < code->symbols->len; i++)
        if (code_symbol(code, i)->elf_vaddr == target &&
            g_regex_match(family, code_symbol(code, i)->name, 0, NULL))
            return true;
    return false;
}

static bool place_family(struct search *search, size_t family, bool own_new, GError **error)
{
    g_autofree char *pattern = g_strdup_printf("^(?:%s)$", functions[family].pattern);
    g_autoptr(GRegex) regex = g_regex_new(pattern, G_REGEX_RAW | G_REGEX_OPTIMIZE, 0, NULL);
    for (guint i = 0; i < search->code->symbols->len; i++) {
        const struct code_symbol *symbol = code_symbol(search->code, i);
        if (!may_match(symbol->name, own_new) || !g_regex_match(regex, symbol->name, 0, NULL))
            continue;
        g_autoptr(GArray) entries = entry_points_find(search->code, symbol->name, error);
        if (!entries)
            return false;
        for (guint k = 0; k < entries->len; k++) {
            /* A clone has other arguments. */
            struct entry_point entry = g_array_index(entries, struct entry_point, k);
            if (functions[family].call == HEAP_FREE &&
                only_jumps_to_family(search->code, entry, regex))
                continue;
            if (!entry.is_clone &&
                g_hash_table_add(search->placed, GSIZE_TO_POINTER(entry.elf_vaddr)) &&
                !place_function(search, entry.elf_vaddr, functions[family].call,
                                functions[family].arguments))
                return fail(error, "the kernel cannot probe an instruction of its %s",
                            symbol->name);
        }
    }
    return true;
}

static bool may_be_probed(const struct code *code, GError **error)
{
    if (code->image.pointer_size != 8)
        return fail(error, "it is a 32-bit program");
    if (image_find_section(&code->image, ".go.buildinfo").handle)
        return fail(error, "Go keeps a heap of its own; use its runtime/pprof");
    /* These walk the stack inside malloc, which a return probe would spoil. */
    if (defines(code, "__sanitizer_get_allocated_size"))
        return fail(error, "a sanitizer has replaced its allocator");
    return true;
}

GArray *allocator_sites_find(Elf *elf, GError **error)
{
    g_autoptr(GArray) sites = g_array_new(false, false, sizeof(struct probe_site));
    autoptr(code) code = code_open(elf, NULL);
    if (code && !may_be_probed(code, error))
        return NULL;
    if (!code || !has_allocator(code))
        return g_steal_pointer(&sites);
    g_autoptr(GHashTable) placed = g_hash_table_new(NULL, NULL);
    struct search search = {code, sites, placed};
    bool own_new = has_own_new(code);
    for (size_t family = 0; family < G_N_ELEMENTS(functions); family++)
        if (!place_family(&search, family, own_new, error))
            return NULL;
    return g_steal_pointer(&sites);
}
