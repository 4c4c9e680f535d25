#include "probes/body.h"

/* Enough to place a probe in a function whose extent nothing tells. */
#define UNSIZED_BYTES 64
#define MAX_TABLE_CASES 65536

static int by_address(const void *left, const void *right)
{
    uint64_t a = ((const struct operation *)left)->elf_vaddr;
    uint64_t b = ((const struct operation *)right)->elf_vaddr;
    return (a > b) - (a < b);
}

const struct operation *operation_at(const struct body *body, uint64_t elf_vaddr)
{
    guint index;
    struct operation wanted = {.elf_vaddr = elf_vaddr};
    return g_array_binary_search(body->operations, &wanted, by_address, &index)
               ? operation_in(body, index)
               : NULL;
}

const struct operation *first_stop(const struct body *body, uint64_t elf_vaddr)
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

void body_read(struct code *code, struct entry_point entry, struct body *body)
{
    uint64_t entry_vaddr = entry.elf_vaddr;
    *body = (struct body){entry, g_array_new(false, false, sizeof(struct operation)), 0};
    add_part(code, body, own_part(code, entry_vaddr));
    add_unnamed_parts(code, body);
    for (guint i = 0; i < code->symbols->len; i++)
        if (code_symbol(code, i)->elf_vaddr == entry_vaddr)
            add_cold_parts(code, body, code_symbol(code, i)->name);
}

void body_clear(struct body *body)
{
    g_array_unref(body->operations);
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

/* An indirect jump takes its table from the address that was named last. */
static uint64_t table_before(const struct body *body, const struct operation *jump)
{
    while (jump >= operation_in(body, 0) && (!jump->named_vaddr || jump->loads))
        jump--;
    return jump >= operation_in(body, 0) ? jump->named_vaddr : 0;
}

GArray *destinations_of(struct code *code, const struct body *body, const struct operation *jump)
{
    GArray *destinations = g_array_new(false, false, sizeof(uint64_t));
    if (jump->target_vaddr) {
        g_array_append_val(destinations, jump->target_vaddr);
    } else if (jump->flow == FLOW_JUMP && !jump->loads) {
        uint64_t table_vaddr = table_before(body, jump);
        if (table_vaddr && !operation_at(body, table_vaddr))
            read_cases(code, body, table_vaddr, destinations);
    }
    if (jump->flow == FLOW_BRANCH)
        g_array_append_val(destinations, (uint64_t){jump->elf_vaddr + jump->size});
    return destinations;
}
