#include "probes/sites.h"

#include "bpf/probe_roles.h"
#include "probes/entry_points.h"

/* Enough to place a probe in a function whose extent nothing tells. */
#define UNSIZED_BYTES 64
#define MAX_TABLE_CASES 65536

/* The code that is run from one entry: the function itself, and the parts that were split off. */
struct body {
    struct entry_point entry;
    GArray *operations;     /* struct operation, in order of address */
    uint64_t counted_vaddr; /* the first instruction that bears a probe */
};

/* The placing of one function's probes. */
struct placement {
    struct code *code;
    GArray *bodies; /* struct body */
    GArray *sites;
};

#define operation_in(body, i) (&g_array_index((body)->operations, struct operation, i))

static int by_address(const void *left, const void *right)
{
    uint64_t a = ((const struct operation *)left)->elf_vaddr;
    uint64_t b = ((const struct operation *)right)->elf_vaddr;
    return (a > b) - (a < b);
}

static const struct operation *operation_at(const struct body *body, uint64_t elf_vaddr)
{
    guint index;
    struct operation wanted = {.elf_vaddr = elf_vaddr};
    return g_array_binary_search(body->operations, &wanted, by_address, &index)
               ? operation_in(body, index)
               : NULL;
}

/* From @elf_vaddr on, the first instruction that bears a probe or changes the flow. Or NULL. */
static const struct operation *first_stop(const struct body *body, uint64_t elf_vaddr)
{
    const struct operation *operation = operation_at(body, elf_vaddr);
    while (operation && !operation->bears_probe && operation->flow < FLOW_CALL)
        operation = operation_at(body, operation->elf_vaddr + operation->size);
    return operation;
}

static void add_part(struct code *code, struct body *body, struct region part)
{
    if (!part.span.size || operation_at(body, part.elf_vaddr))
        return;
    code_decode(code, part, body->operations);
    g_array_sort(body->operations, by_address);
}

static void add_cold_parts(struct code *code, struct body *body, const char *name)
{
    g_autofree char *prefix = g_strconcat(name, ".cold", NULL);
    for (guint i = 0; i < code->symbols->len; i++)
        if (g_str_has_prefix(code_symbol(code, i)->name, prefix))
            add_part(code, body, code_function_at(code, code_symbol(code, i)->elf_vaddr));
}

/* In a stripped file, tell a cold part from a tail call by how it is entered. */
static void add_unnamed_parts(struct code *code, struct body *body)
{
    g_autoptr(GArray) own = g_array_copy(body->operations);
    for (guint i = 0; i < own->len; i++) {
        const struct operation *jump = &g_array_index(own, struct operation, i);
        if (!jump->target_vaddr || jump->flow == FLOW_CALL ||
            operation_at(body, jump->target_vaddr) || code_symbol_at(code, jump->target_vaddr))
            continue;
        struct region part = code_function_at(code, jump->target_vaddr);
        if (jump->flow == FLOW_BRANCH || part.elf_vaddr != jump->target_vaddr)
            add_part(code, body, part);
    }
}

/* From @entry_vaddr to the end of its function. */
static struct region own_part(struct code *code, uint64_t entry_vaddr)
{
    struct region whole = code_function_at(code, entry_vaddr);
    uint64_t size =
        whole.span.size ? whole.elf_vaddr + whole.span.size - entry_vaddr : UNSIZED_BYTES;
    for (guint i = 0; !whole.span.size && i < code->symbols->len; i++)
        if (code_symbol(code, i)->elf_vaddr > entry_vaddr)
            size = MIN(size, code_symbol(code, i)->elf_vaddr - entry_vaddr);
    return (struct region){entry_vaddr,
                           span_slice(image_bytes(&code->image, entry_vaddr), 0, size)};
}

static void read_body(struct code *code, struct body *body)
{
    uint64_t entry_vaddr = body->entry.elf_vaddr;
    add_part(code, body, own_part(code, entry_vaddr));
    add_unnamed_parts(code, body);
    for (guint i = 0; i < code->symbols->len; i++)
        if (code_symbol(code, i)->elf_vaddr == entry_vaddr)
            add_cold_parts(code, body, code_symbol(code, i)->name);
}

static void add_site(struct placement *placement, uint64_t elf_vaddr, uint32_t cookie)
{
    const struct image *image = &placement->code->image;
    const struct table_segment *segment =
        segment_at_vaddr(image->segments, image->segment_count, elf_vaddr);
    if (!segment)
        return;
    struct probe_site site = {(uint32_t)(elf_vaddr - segment->elf_vaddr + segment->file_offset),
                              cookie};
    for (guint i = 0; i < placement->sites->len; i++) {
        struct probe_site *known = &g_array_index(placement->sites, struct probe_site, i);
        if (known->file_offset == site.file_offset) {
            known->cookie |= cookie;
            return;
        }
    }
    g_array_append_val(placement->sites, site);
}

static bool add_probe(struct placement *placement, const struct operation *operation,
                      uint32_t cookie, GError **error)
{
    if (!operation || !operation->bears_probe)
        return fail(error, "counting its calls needs a breakpoint on an instruction that the "
                           "kernel cannot probe");
    add_site(placement, operation->elf_vaddr, cookie);
    return true;
}

/* The body whose counting probe is hit next by whatever goes to @elf_vaddr, or NULL. */
static const struct body *body_entered(const struct placement *placement, uint64_t elf_vaddr)
{
    for (guint i = 0; i < placement->bodies->len; i++) {
        const struct body *body = &g_array_index(placement->bodies, struct body, i);
        if (elf_vaddr >= body->entry.elf_vaddr && elf_vaddr <= body->counted_vaddr)
            return body;
    }
    return NULL;
}

/* The 64-bit addresses, or 32-bit distances, of a jump table. It may run on into the next. */
static void read_cases(struct code *code, const struct body *body, uint64_t table_vaddr,
                       GArray *destinations)
{
    struct span table = image_bytes(&code->image, table_vaddr);
    bool is_absolute = operation_at(body, code_pointer_at(code, table_vaddr));
    for (uint64_t i = 0; i < MAX_TABLE_CASES; i++) {
        uint64_t destination =
            is_absolute ? code_pointer_at(code, table_vaddr + i * code->image.pointer_size)
                        : table_vaddr + (uint64_t)(int32_t)span_uint(table, 4 * i, 4);
        if (!operation_at(body, destination))
            return;
        g_array_append_val(destinations, destination);
    }
}

/* Where @jump can go. An indirect one takes its table from the address that was named last. */
static GArray *destinations_of(struct code *code, const struct body *body,
                               const struct operation *jump, uint64_t table_vaddr)
{
    GArray *destinations = g_array_new(false, false, sizeof(uint64_t));
    if (jump->target_vaddr)
        g_array_append_val(destinations, jump->target_vaddr);
    else if (jump->flow == FLOW_JUMP && table_vaddr && !jump->loads &&
             !operation_at(body, table_vaddr))
        read_cases(code, body, table_vaddr, destinations);
    if (jump->flow == FLOW_BRANCH)
        g_array_append_val(destinations, (uint64_t){jump->elf_vaddr + jump->size});
    return destinations;
}

/*
 * A jump to an entry goes on with the same call. So does a call from one version or implementation
 * to another, but a call that involves a clone, or a body and itself, is recursion.
 */
static bool continues_call(const struct body *from, const struct operation *jump,
                           const struct body *to)
{
    return to && (jump->flow != FLOW_CALL ||
                  (to != from && !from->entry.is_clone && !to->entry.is_clone));
}

static bool mark_jump(struct placement *placement, const struct body *body,
                      const struct operation *jump, const GArray *destinations, GError **error)
{
    bool continues = false;
    for (guint i = 0; i < destinations->len; i++)
        continues |= continues_call(
            body, jump, body_entered(placement, g_array_index(destinations, uint64_t, i)));
    if (!continues)
        return true;

    for (guint i = 0; i < destinations->len; i++) {
        uint64_t destination = g_array_index(destinations, uint64_t, i);
        const struct operation *next =
            first_stop(body_entered(placement, destination) ?: body, destination);
        if (next && next->flow != FLOW_TRAP && !add_probe(placement, next, PROBE_TAKES_MARK, error))
            return false;
    }
    return add_probe(placement, jump,
                     PROBE_LEAVES_MARK | (uint32_t)jump->pushed_bytes << PROBE_PUSH_SHIFT, error);
}

static bool mark_jumps(struct placement *placement, const struct body *body, GError **error)
{
    uint64_t table_vaddr = 0;
    for (guint i = 0; i < body->operations->len; i++) {
        const struct operation *operation = operation_in(body, i);
        if (operation->named_vaddr && !operation->loads)
            table_vaddr = operation->named_vaddr;
        if (operation->flow < FLOW_CALL || operation->flow > FLOW_JUMP)
            continue;
        g_autoptr(GArray) destinations =
            destinations_of(placement->code, body, operation, table_vaddr);
        if (!mark_jump(placement, body, operation, destinations, error))
            return false;
    }
    return true;
}

static void clear_body(void *body)
{
    g_array_unref(((struct body *)body)->operations);
}

static bool place_function(struct code *code, const char *name, GArray *sites, GError **error)
{
    g_autoptr(GArray) entries = entry_points_find(code, name, error);
    if (!entries)
        return false;
    g_autoptr(GArray) bodies = g_array_new(false, true, sizeof(struct body));
    g_array_set_clear_func(bodies, clear_body);
    struct placement placement = {code, bodies, sites};
    for (guint i = 0; i < entries->len; i++) {
        struct body *body = &g_array_index(g_array_set_size(bodies, i + 1), struct body, i);
        body->entry = g_array_index(entries, struct entry_point, i);
        body->operations = g_array_new(false, false, sizeof(struct operation));
        read_body(code, body);
        const struct operation *counted = first_stop(body, body->entry.elf_vaddr);
        if (!add_probe(&placement, counted, PROBE_COUNTS, error))
            return false;
        body->counted_vaddr = counted->elf_vaddr;
    }
    for (guint i = 0; i < bodies->len; i++)
        if (!mark_jumps(&placement, &g_array_index(bodies, struct body, i), error))
            return false;
    return true;
}

GArray *sites_find(Elf *elf, char **functions, GError **error)
{
    autoptr(code) code = code_open(elf, error);
    if (!code)
        return NULL;
    g_autoptr(GArray) sites = g_array_new(false, false, sizeof(struct probe_site));
    for (; *functions; functions++) {
        if (!place_function(code, *functions, sites, error)) {
            g_prefix_error(error, "%s: ", *functions);
            return NULL;
        }
    }
    return g_steal_pointer(&sites);
}
