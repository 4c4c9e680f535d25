#include "binaries/growing_table.h"

#include "base/shortage.h"
#include "binaries/binary_fields.h"
#include "binaries/guarded.h"
#include "tables/table.h"

GBytes *binary_newest_table(const struct binary *binary)
{
    struct growth *growth = binary->growth;
    if (!growth)
        return g_bytes_ref(binary->table->block.bytes);
    LOCK_SCOPE(&growth->lock);
    return g_bytes_ref(growth->newest);
}

static GArray *list_unread(const struct table *table, const uint32_t *file_offsets, size_t count)
{
    GArray *unread = g_array_new(false, false, sizeof(uint32_t));
    for (size_t i = 0; i < count; i++)
        if (table_rule(table, file_offsets[i]).kind == RULE_UNREAD)
            g_array_append_val(unread, file_offsets[i]);
    return unread;
}

/* A table that left one of them unread would have walks ask for ever. */
static bool answers(GBytes *bytes, const GArray *wanted)
{
    const struct table *table =
        table_check(g_bytes_get_data(bytes, NULL), g_bytes_get_size(bytes), NULL);
    g_autoptr(GArray) left =
        table ? list_unread(table, (uint32_t *)wanted->data, wanted->len) : NULL;
    return left && left->len == 0;
}

/* What a worker builds from the file, if that is still there and stays as it was. */
static GBytes *read_again(struct binary *binary, enum product product, const GArray *wanted)
{
    guardedfd int fd = binary->has_hung ? -1 : binary_open_file(binary);
    if (fd < 0)
        return NULL;
    struct file_stamp before = file_stamp(fd);
    g_autoptr(GBytes) built = product == PRODUCT_TABLE
                                  ? parser_extend(fd, binary->growth->newest, wanted, NULL)
                                  : parser_names_near(fd, wanted, NULL);
    struct file_stamp after = file_stamp(fd);
    bool is_unchanged = before.mtime_ns == after.mtime_ns && before.size == after.size;
    return is_unchanged ? g_steal_pointer(&built) : NULL;
}

static GBytes *extend(struct binary *binary, const GArray *wanted)
{
    g_autoptr(GBytes) table = read_again(binary, PRODUCT_TABLE, wanted);
    return table && answers(table, wanted) ? g_steal_pointer(&table) : NULL;
}

static void abandon(struct binary *binary)
{
    struct growth *growth = binary->growth;
    growth_save(binary);
    growth_replace(growth, table_abandon_unread(table_of_bytes(growth->newest)));
}

void binary_infer(struct binary *binary, const uint32_t *file_offsets, size_t count)
{
    struct growth *growth = binary->growth;
    LOCK_SCOPE(&growth->changing);
    g_autoptr(GArray) wanted = list_unread(table_of_bytes(growth->newest), file_offsets, count);
    GBytes *table = wanted->len ? extend(binary, wanted) : NULL;
    if (table) {
        growth_replace(growth, table);
        growth->is_unsaved = true;
        if (g_get_monotonic_time() >= growth->next_save_us)
            growth_save(binary);
    } else if (wanted->len && !shortage_met()) {
        abandon(binary);
    }
}

void binary_stop_inferring(struct binary *binary)
{
    LOCK_SCOPE(&binary->growth->changing);
    abandon(binary);
}

bool binary_is_outline(const struct binary *binary)
{
    return binary->identity.is_outline;
}

void binary_read_names(struct binary *binary, const GArray *elf_vaddrs)
{
    g_bytes_unref(binary->names.bytes);
    binary->names = (struct block){read_again(binary, PRODUCT_NAMES, elf_vaddrs), .mapped = false};
}
