#include "symbols/dwarf/lookup.h"

#include "symbols/dwarf/index.h"
#include "symbols/dwarf/lines.h"
#include "symbols/dwarf/scopes.h"
#include "symbols/dwarf/split.h"
#include "symbols/rss_limit.h"

struct request {
    uint64_t unit_offset;
    size_t index; /* in the batch */
};

/* One unit, while its addresses are answered. */
struct visit {
    const struct unit *entries; /* the unit itself, or the split unit that it stands for */
    struct line_table lines;
    GArray *scopes;
    struct abbrev_cache *cache;
};

static size_t collect_frames(struct visit *visit, struct line_row row, uint32_t scope_index,
                             struct dwarf_frame *frames)
{
    const char *file = row.found ? line_table_path(&visit->lines, row.file) : "";
    frames[0] = (struct dwarf_frame){"", file, row.line, 0, NULL};
    if (scope_index == NO_SCOPE)
        return row.found;
    /* The chain is no longer than the stack of open scopes that made it. */
    for (size_t count = 1;; count++) {
        struct scope *scope = &g_array_index(visit->scopes, struct scope, scope_index);
        frames[count - 1].function = scope_name(scope, visit->entries, visit->cache);
        frames[count - 1].start_line = scope->start_line;
        frames[count - 1].identity = scope->named_at;
        if (scope->caller == NO_SCOPE)
            return count;
        frames[count].file = line_table_path(&visit->lines, scope->call_file);
        frames[count].line = scope->call_line;
        scope_index = scope->caller;
    }
}

static void answer_unit(const struct unit *unit, const struct request *requests, size_t count,
                        const uint64_t *batch, const struct dwarf_client *client,
                        struct abbrev_cache *cache)
{
    g_autofree uint64_t *elf_vaddrs = g_new(uint64_t, count);
    for (size_t i = 0; i < count; i++)
        elf_vaddrs[i] = batch[requests[i].index];

    struct dwarf_file split_file;
    struct unit split = {0};
    bool is_split = die_has(&unit->root, SLOT_DWO_NAME) &&
                    split_unit_open(&split, &split_file, unit, client, cache);
    struct visit visit = {.entries = is_split ? &split : unit, .cache = cache};
    g_autofree uint32_t *innermost = g_new(uint32_t, count);
    visit.scopes = scopes_find(visit.entries, elf_vaddrs, count, innermost);

    g_autofree struct line_row *rows = g_new0(struct line_row, count);
    line_table_open(&visit.lines, unit);
    line_table_find(&visit.lines, elf_vaddrs, count, rows);

    for (size_t i = 0; i < count; i++) {
        struct dwarf_frame frames[DWARF_MAX_FRAMES];
        size_t depth = collect_frames(&visit, rows[i], innermost[i], frames);
        if (depth > 0)
            client->found(requests[i].index, frames, depth, client->context);
    }
    line_table_clear(&visit.lines);
    g_array_unref(visit.scopes);
    unit_clear(&split);
}

static int compare_units(const void *left, const void *right)
{
    const struct request *a = left, *b = right;
    return (a->unit_offset > b->unit_offset) - (a->unit_offset < b->unit_offset);
}

void dwarf_lookup(const struct dwarf_file *file, const uint64_t *elf_vaddrs, size_t count,
                  const struct dwarf_client *client)
{
    g_autoptr(GArray) requests = g_array_new(false, false, sizeof(struct request));
    for (size_t i = 0; i < count; i++) {
        struct request request = {index_unit_of_code(file, elf_vaddrs[i]), i};
        if (request.unit_offset != NO_UNIT)
            g_array_append_val(requests, request);
    }
    /* The sort is stable, so each unit's addresses still ascend. */
    g_array_sort(requests, compare_units);

    struct abbrev_cache cache = {0};
    const struct request *all = (const struct request *)requests->data;
    for (size_t first = 0, end = 0; first < requests->len; first = end) {
        while (end < requests->len && all[end].unit_offset == all[first].unit_offset)
            end++;
        struct unit unit;
        if (unit_open(&unit, file, all[first].unit_offset, &cache))
            answer_unit(&unit, all + first, end - first, elf_vaddrs, client, &cache);
        unit_clear(&unit);
        rss_limit_trim();
    }
    abbrev_cache_clear(&cache);
}
