/*
 * Usage: compare-table ELF [DEBUG_FILE]
 *
 * Builds a file's table and compares it with readelf's reading of it, or of its debug file, at both
 * ends of every row. Prints one finding to a line, as KIND, a tab, and detail; tools/census adds
 * them up.
 */
#include "tables/builder/sources.h"
#include "tables/describe.h"
#include "tables/go/pclntab.h"
#include "tools/comparer/model.h"
#include "tools/comparer/readelf.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#define X86_64_SIGNAL_SP_OFFSET 160
#define PLT_ENTRY_BYTES 16

struct comparison {
    const struct table *table;
    const struct arch *arch;
    Dwarf_CFI *eh_frame;
    Dwarf_CFI *debug_frame;
    bool is_go;
    uint64_t entry_vaddr;
    uint64_t greenlet_root_vaddr;
    uint64_t rows;
    uint64_t overlapped_functions;

    const struct listed_fde *fde;
    Dwarf_CFI *cfi;
};

/* From best to worst. */
enum verdict {
    AGREES,
    LOSES_REGISTER,
    INEXPRESSIBLE,
    DISAGREES
};

static struct value expected_cfa(const struct comparison *state, const char *cell,
                                 uint64_t elf_vaddr)
{
    size_t name_length = strcspn(cell, "+- ");
    for (unsigned reg = 0; reg < state->arch->reg_count; reg++) {
        const char *name = state->arch->reg_names[reg];
        if (strlen(name) == name_length && strncmp(cell, name, name_length) == 0)
            return KNOWN(model_reg(reg) + strtoll(cell + name_length, NULL, 10));
    }
    return model_libdw_cfa(state->cfi, state->arch, elf_vaddr);
}

/* "u" is both "no rule" and "undefined". With @resolve, libdw says which. */
static struct value expected_slot(const struct comparison *state, const struct listed_row *row,
                                  unsigned slot, uint64_t cfa, bool resolve)
{
    const char *cell = row->slots[slot] ?: "s";
    int reg = slot == SLOT_RA ? state->fde->cie->ra_column : state->arch->slot_regs[slot];
    if (cell_is(cell, "exp") || cell_is(cell, "vexp") || (cell_is(cell, "u") && resolve))
        return model_libdw_reg(state->cfi, reg, row->elf_vaddr, cfa);
    if (*cell == 'c')
        return KNOWN(model_load(cfa + strtoll(cell + 1, NULL, 10)));
    if (*cell == 'v')
        return KNOWN(cfa + strtoll(cell + 1, NULL, 10));
    if (*cell == 'r')
        return KNOWN(model_reg(strtoull(cell + 1, NULL, 10)));
    return KNOWN(slot == SLOT_SP ? cfa : model_reg(reg));
}

static enum verdict compare_slot(const struct comparison *state, const struct listed_row *row,
                                 const struct unwind_rule *rule, unsigned slot, uint64_t cfa)
{
    struct value ours = model_rule_slot(rule, state->arch, slot, cfa);
    struct value theirs =
        expected_slot(state, row, slot, cfa, slot == SLOT_RA || ours.state == VALUE_UNDEFINED);
    if (ours.state == VALUE_UNDEFINED)
        return theirs.state == VALUE_UNDEFINED ? AGREES : LOSES_REGISTER;
    return theirs.state == VALUE_KNOWN && theirs.word == ours.word ? AGREES : DISAGREES;
}

static bool is_outermost(const struct comparison *state, const struct listed_row *row)
{
    return row->slots[SLOT_RA] && cell_is(row->slots[SLOT_RA], "u") &&
           (!state->arch->has_link_register ||
            expected_slot(state, row, SLOT_RA, 0, true).state == VALUE_UNDEFINED);
}

static bool is_signal_frame(const struct comparison *state, struct value cfa)
{
    uint64_t saved_sp =
        model_load(model_reg(state->arch->slot_regs[SLOT_SP]) + X86_64_SIGNAL_SP_OFFSET);
    return state->fde->cie->is_signal_frame &&
           (state->arch->machine != EM_X86_64 || cfa.word == saved_sp);
}

static enum verdict compare_at(const struct comparison *state, const struct listed_row *row,
                               uint64_t elf_vaddr, struct unwind_rule *rule)
{
    uint32_t file_offset;
    if (!table_file_offset(state->table, elf_vaddr, &file_offset))
        return AGREES;
    *rule = table_rule(state->table, file_offset);
    struct value cfa = expected_cfa(state, row->cfa, elf_vaddr);

    /*
     * Go's DWARF has only the stack depth. That is wrong where its runtime switches stacks, and on
     * arm64 between two additions that pop one frame.
     */
    bool depth_only = state->is_go && state->fde->in_debug_frame;
    bool is_half_popped = rule->cfa_offset >= 4096 && rule->places[SLOT_RA] == PLACE_SAME;
    if (rule->kind == RULE_UNSUPPORTED)
        return INEXPRESSIBLE;
    if (depth_only && (rule->kind != RULE_OFFSET || rule->places[SLOT_SP] || is_half_popped))
        return rule->kind == RULE_NONE ? DISAGREES : AGREES;
    if (state->greenlet_root_vaddr && state->fde->start_vaddr == state->greenlet_root_vaddr)
        return rule->kind == RULE_OUTERMOST ? AGREES : DISAGREES;
    /* Nothing calls a program's entry, whatever its CFI says of the first instruction. */
    if (rule->kind == RULE_OUTERMOST)
        return is_outermost(state, row) || row->elf_vaddr == state->entry_vaddr ? AGREES
                                                                                : DISAGREES;
    if (rule->kind == RULE_SIGNAL)
        return is_signal_frame(state, cfa) ? AGREES : DISAGREES;
    if (rule->kind == RULE_NONE || (rule->flags & RULE_GUESSED) || cfa.state != VALUE_KNOWN ||
        cfa.word != model_rule_cfa(rule, elf_vaddr))
        return DISAGREES;

    enum verdict worst = AGREES;
    for (unsigned slot = 0; !depth_only && slot < state->arch->slot_count; slot++) {
        enum verdict verdict = compare_slot(state, row, rule, slot, cfa.word);
        worst = MAX(worst, verdict);
    }
    return worst;
}

static void compare_row(const struct comparison *state, const struct listed_row *row,
                        uint64_t end_vaddr, const char *line)
{
    static const char *const kinds[] = {NULL, "loses-register", "inexpressible", "disagrees"};
    /* An expression may depend on the pc. */
    uint64_t head = cell_is(row->cfa, "exp") ? PLT_ENTRY_BYTES : 1;
    for (uint64_t at = row->elf_vaddr; at < end_vaddr; at++) {
        if (at == row->elf_vaddr + head)
            at = end_vaddr - 1;
        struct unwind_rule rule;
        enum verdict verdict = compare_at(state, row, at, &rule);
        if (verdict == AGREES)
            continue;
        g_autoptr(GString) ours = g_string_new(NULL);
        rule_describe(ours, &rule, state->arch->machine);
        printf("%s\t%" PRIx64 "\t%s\t%s\t%s\n", kinds[verdict], at,
               strstr(state->fde->table[0], "CFA"), strchr(line, ' '), ours->str);
        return;
    }
}

static void compare_rows(struct comparison *state)
{
    const struct listed_fde *fde = state->fde;
    for (char **line = fde->table + 1; *line && **line; line++) {
        struct listed_row row = listing_row(fde->table[0], *line, state->arch);
        uint64_t end_vaddr = line[1] && *line[1] ? strtoull(line[1], NULL, 16) : fde->end_vaddr;
        if (fde->table == fde->cie->table)
            row.elf_vaddr = fde->start_vaddr;
        compare_row(state, &row, MIN(end_vaddr, fde->end_vaddr), *line);
        state->rows++;
    }
}

static void compare_function(struct comparison *state, const struct listed_fde *fde)
{
    uint32_t file_offset;
    uint64_t start_vaddr = 0;
    if (!table_file_offset(state->table, fde->end_vaddr - 1, &file_offset))
        return;
    table_function_start(state->table, fde->end_vaddr - 1, &start_vaddr);
    if (start_vaddr != fde->start_vaddr && !(state->is_go && fde->in_debug_frame))
        printf("disagrees\t%" PRIx64 "\tstart\t%" PRIx64 "\t%" PRIx64 "\n", fde->end_vaddr - 1,
               fde->start_vaddr, start_vaddr);

    state->fde = fde;
    state->cfi = fde->in_debug_frame ? state->debug_frame : state->eh_frame;
    if (state->arch)
        compare_rows(state);
}

/* Of FDEs for one range, the first counts. Where ranges overlap otherwise, no answer is right. */
static void compare_functions(struct comparison *state, GArray *listed)
{
    const struct listed_fde *fdes = (const struct listed_fde *)listed->data;
    uint64_t covered_vaddr = 0;
    for (size_t i = 0, next; i < listed->len; i = next) {
        next = i + 1;
        while (next < listed->len && fdes[next].start_vaddr == fdes[i].start_vaddr &&
               fdes[next].end_vaddr == fdes[i].end_vaddr)
            next++;
        if (fdes[i].start_vaddr < covered_vaddr ||
            (next < listed->len && fdes[next].start_vaddr < fdes[i].end_vaddr))
            state->overlapped_functions++;
        else
            compare_function(state, &fdes[i]);
        covered_vaddr = MAX(covered_vaddr, fdes[i].end_vaddr);
    }
}

static Elf *open_elf(const char *path)
{
    return path ? elf_begin(open(path, O_RDONLY | O_CLOEXEC), ELF_C_READ_MMAP, NULL) : NULL;
}

static bool compare_file(const char *path, const char *debug_path, GError **error)
{
    static struct listing listing;
    struct image image;
    struct go_pclntab go_table;
    Elf *elf = open_elf(path), *debug_elf = open_elf(debug_path);
    g_autoptr(GBytes) bytes =
        image_open(&image, elf, error) ? table_build(elf, debug_elf, error) : NULL;
    if (!bytes || !listing_read(&listing, debug_path ?: path, error))
        return false;

    struct comparison state = {
        .table = table_check(g_bytes_get_data(bytes, NULL), g_bytes_get_size(bytes), error),
        .arch = arch_of(&image),
        .is_go = go_pclntab_find(&image, &go_table),
        .entry_vaddr = image.entry_vaddr,
        .greenlet_root_vaddr = find_greenlet_root(&image).elf_vaddr,
        .eh_frame = dwarf_getcfi_elf(elf),
    };
    if (!state.table)
        return false;
    if (debug_elf || (image_find_section(&image, ".debug_frame").handle && !state.is_go))
        state.debug_frame = dwarf_getcfi(dwarf_begin_elf(debug_elf ?: elf, DWARF_C_READ, NULL));
    compare_functions(&state, listing.fdes);

    struct table_figures figures = table_figures(state.table);
    printf("rows\t%" PRIu64 "\noverlapped-functions\t%" PRIu64 "\nraw-rows\t%u\nbytes\t%zu\n",
           state.rows, state.overlapped_functions, figures.raw_rows, figures.bytes);
    return true;
}

int main(int argc, char **argv)
{
    g_autoptr(GError) error = NULL;
    if (argc != 2 && argc != 3) {
        fputs("Usage: compare-table ELF [DEBUG_FILE]\n", stderr);
        return 2;
    }
    elf_version(EV_CURRENT);
    if (!compare_file(argv[1], argv[2], &error))
        printf("refused\t%s\n", error->message);
    return 0;
}
