/* Rows from the CIEs and FDEs of .eh_frame and .debug_frame, which libdw splits for us. */
#include "tables/cfi/entries.h"

#include "tables/builder/sources.h"
#include "tables/cfi/sections.h"
#include "tables/packed_section.h"

#include <dwarf.h>
#include <elfutils/libdw.h>

/* Linkers leave a few. Past this, FDEs that need another are left without rows. */
#define MAX_CIES (1U << 18)
#define MAX_CIE_READINGS 8
/* A signal trampoline makes its system call at once, after at most a few bytes of padding. */
#define TRAMPOLINE_MAX_BYTES 32

void entries_clear(struct entries *entries)
{
    g_clear_pointer(&entries->cies, g_hash_table_unref);
}

/* As dwarf_next_cfi(). */
static int read_entry(const struct entries *entries, Dwarf_Off offset, Dwarf_Off *next,
                      Dwarf_CFI_Entry *entry)
{
    struct span bytes = entries->section.span;
    Elf_Data data = {.d_buf = (void *)bytes.bytes, .d_size = bytes.size};
    *next = offset;
    return offset < bytes.size ? dwarf_next_cfi(entries->holder->file.bytes, &data,
                                                entries->is_eh_frame, offset, next, entry)
                               : -1;
}

static bool read_augmentation(const struct entries *entries, const Dwarf_CIE *entry,
                              struct cie *cie)
{
    const char *letter = entry->augmentation;
    cie->has_augmentation_size = *letter == 'z';
    if (!cie->has_augmentation_size)
        return *letter == '\0' || g_str_equal(letter, "S");

    struct cursor data =
        cursor_at(entries->section.span, entry->augmentation_data - entries->section.span.bytes);
    while (*++letter) {
        if (*letter == 'R')
            cie->address_encoding = cursor_u8(&data);
        else if (*letter == 'L')
            cursor_u8(&data);
        else if (*letter == 'P')
            cfi_read_pointer(&data, cursor_u8(&data) & 0x0f, &entries->section,
                             entries->holder->pointer_size);
        /* On arm64, B and G say how return addresses are signed and stacks tagged. */
        else if (!strchr("SBG", *letter))
            return false;
    }
    return !data.failed;
}

/* NULL if it is of no use. */
static struct cie *read_cie(struct entries *entries, Dwarf_Off offset)
{
    Dwarf_CFI_Entry either;
    const Dwarf_CIE *entry = &either.cie;
    Dwarf_Off next;
    /* CIEs that lie inside each other would take time by the square of the section's size. */
    if (entries->cie_bytes > MAX_CIE_READINGS * entries->section.span.size)
        return NULL;
    int status = read_entry(entries, offset, &next, &either);
    entries->cie_bytes += next <= entries->section.span.size ? next - offset : 0;
    if (status != 0 || !dwarf_cfi_cie_p(&either))
        return NULL;
    struct cie cie = {
        .code_alignment = entry->code_alignment_factor,
        .data_alignment = entry->data_alignment_factor,
        .ra_column = entry->return_address_register,
        .address_encoding = DW_EH_PE_absptr,
        .is_signal_frame = strchr(entry->augmentation, 'S'),
    };
    if (entry->initial_instructions > entry->initial_instructions_end ||
        !read_augmentation(entries, entry, &cie))
        return NULL;
    if (entries->rows->arch)
        cie_run(&cie, entries->rows->arch,
                (struct span){entry->initial_instructions,
                              entry->initial_instructions_end - entry->initial_instructions});
    return g_memdup2(&cie, sizeof(cie));
}

static const struct cie *find_cie(struct entries *entries, Dwarf_Off offset)
{
    if (entries->last_cie && entries->last_cie_offset == offset)
        return entries->last_cie;
    if (!entries->cies)
        entries->cies = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    void *key = GSIZE_TO_POINTER(offset), *cie = NULL;
    if (!g_hash_table_lookup_extended(entries->cies, key, NULL, &cie) &&
        g_hash_table_size(entries->cies) < MAX_CIES)
        g_hash_table_insert(entries->cies, key, cie = read_cie(entries, offset));
    entries->last_cie_offset = offset;
    return entries->last_cie = cie;
}

/* Runtimes also put 'S' where they switch stacks. RULE_SIGNAL is only for the kernel's frames. */
static bool is_kernel_trampoline(const struct row_set *rows, uint64_t start_vaddr, uint64_t size)
{
    struct span code = span_slice(image_bytes(rows->image, start_vaddr), 0, size);
    return size <= TRAMPOLINE_MAX_BYTES &&
           find_sigreturn(rows->arch, (struct region){start_vaddr, code}).span.size;
}

/* Only a small function whose CFI ends by taking up the frame pointer has its code read. */
static bool is_jumper(const struct row_set *rows, const struct fde *fde)
{
    size_t end = fde->size <= MAX_JUMPER_BYTES && rows->arch ? fde->instructions.size : 0;
    const uint8_t *bytes = fde->instructions.bytes;
    while (end && bytes[end - 1] == DW_CFA_nop)
        end--;
    return end >= 2 && bytes[end - 2] == DW_CFA_def_cfa_register &&
           bytes[end - 1] == rows->arch->slot_regs[SLOT_FP] &&
           find_builtin_longjmp(rows, fde->start_vaddr, fde->size);
}

static struct fde decode_fde(struct entries *entries, const Dwarf_FDE *entry)
{
    struct fde fde = {.cie = find_cie(entries, entry->CIE_pointer)};
    if (!fde.cie || entry->start > entry->end)
        return fde;

    struct cursor cursor = {entry->start, entry->end, false};
    uint8_t encoding = fde.cie->address_encoding, pointer_size = entries->holder->pointer_size;
    fde.start_vaddr = cfi_read_pointer(&cursor, encoding, &entries->section, pointer_size);
    fde.size = cfi_read_pointer(&cursor, encoding & 0x0f, &entries->section, pointer_size);
    if (fde.cie->has_augmentation_size)
        cursor_span(&cursor, cursor_uleb(&cursor));
    fde.instructions = cursor_span(&cursor, cursor_left(&cursor));
    /* A function that the linker discarded keeps its FDE, at address 0. */
    if (cursor.failed || fde.start_vaddr == 0)
        fde.size = 0;
    fde.is_trampoline = fde.cie->is_understood && fde.cie->is_signal_frame &&
                        is_kernel_trampoline(entries->rows, fde.start_vaddr, fde.size);
    fde.is_jumper = is_jumper(entries->rows, &fde);
    return fde;
}

struct fde entries_read_fde(struct entries *entries, uint64_t offset)
{
    Dwarf_CFI_Entry entry;
    bool is_fde =
        read_entry(entries, offset, &(Dwarf_Off){0}, &entry) == 0 && !dwarf_cfi_cie_p(&entry);
    return is_fde ? decode_fde(entries, &entry.fde) : (struct fde){0};
}

bool fde_is_peculiar(const struct fde *fde)
{
    return fde->size && (fde->cie->is_signal_frame || fde->is_jumper ||
                         fde_may_be_watched(fde->cie, fde->instructions));
}

void fde_add(const struct fde *fde, struct row_set *rows)
{
    const struct cie *cie = fde->cie;
    if (!cie || !rows_begin_function(rows, fde->start_vaddr, fde->size))
        return;
    if (fde->is_jumper)
        rows_watch_function(rows);
    if (cie->is_understood && !fde->is_trampoline)
        return fde_run(cie, fde->instructions, fde->start_vaddr, rows);
    rows_add(rows, fde->start_vaddr,
             &(struct unwind_rule){.kind = fde->is_trampoline ? RULE_SIGNAL : RULE_UNSUPPORTED});
    rows_count_raw(rows);
}

static void add_entries(struct entries *entries, bool only_peculiar)
{
    for (Dwarf_Off offset = 0, next; !entries->rows->excess; offset = next) {
        Dwarf_CFI_Entry entry;
        int status = read_entry(entries, offset, &next, &entry);
        if (status == 0 && !dwarf_cfi_cie_p(&entry)) {
            struct fde fde = decode_fde(entries, &entry.fde);
            if (!only_peculiar || fde_is_peculiar(&fde))
                fde_add(&fde, entries->rows);
        }
        /* A terminator. Only a section header can tell that more entries follow it. */
        if (status == 1 && entries->holder->has_sections)
            next = offset + 4;
        if (next <= offset)
            break;
    }
    entries_clear(entries);
}

static void add_eh_frame(struct row_set *rows, bool only_peculiar)
{
    struct region section = cfi_find_eh_frame(rows->image);
    if (section.span.size > CFI_MAX_BYTES)
        rows->excess = CFI_MAX_TEXT " of .eh_frame";
    add_entries(&(struct entries){rows, rows->image, section, .is_eh_frame = true}, only_peculiar);
}

void source_eh_frame(struct row_set *rows)
{
    add_eh_frame(rows, false);
}

void source_peculiar_fdes(struct row_set *rows)
{
    add_eh_frame(rows, true);
}

void source_debug_frame(struct row_set *rows, const struct image *holder)
{
    struct image_section section = cfi_find_debug_frame(holder);
    struct packed_section packed = packed_section_read(section.region.span, section.flags,
                                                       ".debug_frame", holder->pointer_size);
    if (MAX(section.region.span.size, packed.size) > CFI_MAX_BYTES)
        rows->excess = CFI_MAX_TEXT " of .debug_frame";
    g_autoptr(GBytes) contents = rows->excess ? NULL : packed_section_contents(&packed);
    if (!contents)
        return;
    struct span span = {g_bytes_get_data(contents, NULL), g_bytes_get_size(contents)};
    add_entries(&(struct entries){rows, holder, {0, span}, .is_eh_frame = false}, false);
}
