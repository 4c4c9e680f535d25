/*
 * A table comes from a worker or from the disk cache, so nothing in it is trusted. In BPF it shares
 * a map with other users' tables: no lookup may leave it.
 */
#include "tables/arch.h"
#include "tables/error.h"
#include "tables/format.h"

/* Is @part at *@line? Moves that past the part. */
static bool part_follows(uint64_t *line, struct table_part part, size_t item_size)
{
    bool follows = part.line == *line;
    uint64_t per_line = TABLE_LINE_BYTES / item_size;
    *line += (part.count + per_line - 1) / per_line;
    return follows;
}

static bool parts_fill(const struct table *table, size_t size)
{
    uint64_t line = 1;
    return part_follows(&line, table->segments, sizeof(struct table_segment)) &&
           part_follows(&line, table->buckets, sizeof(uint32_t)) &&
           part_follows(&line, table->runs, sizeof(uint32_t)) &&
           part_follows(&line, table->shapes, sizeof(struct table_shape)) &&
           part_follows(&line, table->rules, TABLE_LINE_BYTES) && line * TABLE_LINE_BYTES == size;
}

static bool segments_are_valid(const struct table *table)
{
    const struct table_segment *segments = table_part_items(table, table->segments);
    uint64_t end_vaddr = 0;
    for (uint32_t i = 0; i < table->segments.count; i++) {
        if (segments[i].elf_vaddr < end_vaddr ||
            __builtin_add_overflow(segments[i].elf_vaddr, segments[i].size, &end_vaddr) ||
            (uint64_t)segments[i].file_offset + segments[i].size > TABLE_MAX_FILE_OFFSET)
            return false;
    }
    return table->segments.count <= IMAGE_MAX_PROGRAM_HEADERS;
}

static bool buckets_are_valid(const struct table *table)
{
    const uint32_t *buckets = table_part_items(table, table->buckets);
    uint32_t previous = 0;
    for (uint32_t i = 0; i < table->buckets.count; i++) {
        if (buckets[i] < previous || buckets[i] >= table->runs.count)
            return false;
        previous = buckets[i];
    }
    return true;
}

/* These two go by lanes, so that the compiler uses vectors. A part fills its last line. */
static bool runs_have_shapes(const struct table *table)
{
    const uint32_t *runs = table_part_items(table, table->runs);
    uint32_t lanes[TABLE_LINE_WORDS] = {0}, greatest = 0;
    for (size_t i = 0; i < table->runs.count; i += TABLE_LINE_WORDS)
        for (size_t lane = 0; lane < TABLE_LINE_WORDS; lane++)
            lanes[lane] = MAX(lanes[lane], runs[i + lane]);
    for (size_t lane = 0; lane < TABLE_LINE_WORDS; lane++)
        greatest = MAX(greatest, lanes[lane]);
    return table->runs.count == 0 || greatest >> RUN_SHAPE_SHIFT < table->shapes.count;
}

static bool shapes_have_rules(const struct table *table)
{
    uint16_t lanes[SHAPE_ROWS] = {0}, greatest = 0;
    for (uint32_t i = 0; i < table->shapes.count; i++)
        for (size_t lane = 0; lane < SHAPE_ROWS; lane++)
            lanes[lane] = MAX(lanes[lane], table_shape_at(table, i)->rules[lane]);
    for (size_t lane = 0; lane < SHAPE_ROWS; lane++)
        greatest = MAX(greatest, lanes[lane]);
    return table->shapes.count == 0 || greatest < table->rules.count;
}

static bool place_is_valid(place where, uint8_t reg_count)
{
    if (place_kind(where) == PLACE_IN_REG)
        return place_operand(where) >= 0 && place_operand(where) < reg_count;
    return place_kind(where) <= PLACE_IS_CFA;
}

static bool rule_is_valid(const struct unwind_rule *rule, const struct arch *arch)
{
    if (!arch)
        return rule->kind == RULE_NONE || rule->kind == RULE_UNSUPPORTED;
    for (size_t slot = 0; slot < SLOT_COUNT; slot++)
        if (!place_is_valid(rule->places[slot], arch->reg_count))
            return false;
    return rule->kind < RULE_KIND_COUNT && !(rule->flags & ~RULE_ALL_FLAGS) &&
           rule->cfa_reg < arch->reg_count && rule->index_reg < arch->reg_count;
}

static bool rules_are_valid(const struct table *table)
{
    const struct arch *arch = arch_find(table->machine, 8);
    for (uint32_t i = 0; i < table->rules.count; i++)
        if (!rule_is_valid(table_rule_at(table, i), arch))
            return false;
    return table->rules.count > 0 && table_rule_at(table, 0)->kind == RULE_NONE;
}

/* What is wrong with @table, or NULL. */
static const char *find_fault(const struct table *table, size_t size)
{
    if (size < sizeof(*table) || (uintptr_t)table % 8 != 0 || table->magic != TABLE_MAGIC)
        return "no header";
    if (table->version != TABLE_VERSION)
        return "another version of the format";
    if (!parts_fill(table, size))
        return "its parts do not match its size";
    if (!segments_are_valid(table))
        return "bad segments";
    if (!buckets_are_valid(table))
        return "bad buckets";
    if (!runs_have_shapes(table))
        return "a run has no shape";
    if (!shapes_have_rules(table))
        return "a row has no rule";
    return rules_are_valid(table) ? NULL : "a bad rule";
}

const struct table *table_check(const void *bytes, size_t size, GError **error)
{
    const char *fault = find_fault(bytes, size);
    if (fault)
        g_set_error(error, TABLE_ERROR, 0, "damaged unwind table: %s", fault);
    return fault ? NULL : bytes;
}
