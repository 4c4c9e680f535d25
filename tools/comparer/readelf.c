#include "tools/comparer/readelf.h"

#include <stdlib.h>

static uint64_t number_after(const char *line, const char *label, int base)
{
    const char *found = strstr(line, label);
    return found ? strtoull(found + strlen(label), NULL, base) : 0;
}

static int compare_fdes(const void *left_pointer, const void *right_pointer)
{
    const struct listed_fde *left = left_pointer, *right = right_pointer;
    return (left->start_vaddr > right->start_vaddr) - (left->start_vaddr < right->start_vaddr);
}

static void add_entries(struct listing *listing)
{
    g_autoptr(GHashTable) cies = g_hash_table_new(NULL, NULL);
    bool in_debug_frame = false;
    for (char **line = (char **)listing->lines->pdata; line[0] && line[1]; line++) {
        char **table = g_str_has_prefix(line[1], "   LOC") ? line + 1 : NULL;
        if (g_str_has_prefix(*line, "Contents of")) {
            in_debug_frame = !g_str_has_prefix(*line, "Contents of the .eh_frame");
        } else if (strstr(*line, " CIE ")) {
            struct listed_cie cie = {strchr(*line, 'S'), (int)number_after(*line, "ra=", 10),
                                     table};
            struct listed_cie *kept = g_memdup2(&cie, sizeof(cie));
            g_ptr_array_add(listing->cies, kept);
            g_hash_table_insert(cies, GSIZE_TO_POINTER(strtoull(*line, NULL, 16)), kept);
        } else if (strstr(*line, " FDE ")) {
            const struct listed_cie *cie =
                g_hash_table_lookup(cies, GSIZE_TO_POINTER(number_after(*line, "cie=", 16)));
            struct listed_fde fde = {number_after(*line, "pc=", 16), number_after(*line, "..", 16),
                                     in_debug_frame, cie, table || !cie ? table : cie->table};
            if (cie && fde.table && fde.start_vaddr && fde.end_vaddr > fde.start_vaddr)
                g_array_append_val(listing->fdes, fde);
        }
    }
    g_array_sort(listing->fdes, compare_fdes);
}

bool listing_read(struct listing *listing, const char *path, GError **error)
{
    const char *command[] = {"readelf", "--debug-dump=frames-interp,no-follow-links", "--", path,
                             NULL};
    *listing = (struct listing){.lines = g_ptr_array_new(),
                                .cies = g_ptr_array_new_with_free_func(g_free),
                                .fdes = g_array_new(false, false, sizeof(struct listed_fde))};
    if (!g_spawn_sync(NULL, (char **)command, NULL,
                      G_SPAWN_SEARCH_PATH | G_SPAWN_STDERR_TO_DEV_NULL, NULL, NULL, &listing->text,
                      NULL, NULL, error))
        return false;

    for (char *rest = listing->text; rest;)
        g_ptr_array_add(listing->lines, strsep(&rest, "\n"));
    g_ptr_array_add(listing->lines, NULL);
    add_entries(listing);
    return true;
}

bool cell_is(const char *cell, const char *word)
{
    size_t length = strlen(word);
    return strncmp(cell, word, length) == 0 && (cell[length] == ' ' || cell[length] == '\0');
}

/* A register is printed as two words: "r9 (r9)". */
static const char *next_cell(const char *cell)
{
    do {
        cell += strcspn(cell, " ");
        cell += strspn(cell, " ");
    } while (*cell == '(');
    return cell;
}

struct listed_row listing_row(const char *column_names, const char *line, const struct arch *arch)
{
    struct listed_row row = {.elf_vaddr = strtoull(line, NULL, 16), .cfa = next_cell(line)};
    const char *name = next_cell(strstr(column_names, "CFA"));
    for (const char *cell = next_cell(row.cfa); *name && *cell;
         name = next_cell(name), cell = next_cell(cell))
        for (unsigned slot = 0; slot < arch->slot_count; slot++)
            if (cell_is(name, slot == SLOT_RA ? "ra" : arch->reg_names[arch->slot_regs[slot]]))
                row.slots[slot] = cell;
    return row;
}
