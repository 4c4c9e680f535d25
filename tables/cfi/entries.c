/* Rows from the CIEs and FDEs of .eh_frame and .debug_frame, which libdw splits for us. */
#include "tables/builder/sources.h"
#include "tables/cfi/interpreter.h"
#include "tables/cfi/sections.h"
#include "tables/packed_section.h"

#include <dwarf.h>
#include <elfutils/libdw.h>

/* Linkers leave a few. Past this, FDEs that need another are left without rows. */
#define MAX_CIES (1U << 18)
/* A signal trampoline makes its system call at once, after at most a few bytes of padding. */
#define TRAMPOLINE_MAX_BYTES 32

struct entries {
    struct row_set *rows;
    const struct image *holder;
    struct region section;
    bool is_eh_frame;
    /* Section offset → struct cie, for those met so far. A CIE comes before its FDEs. */
    GHashTable *cies;
    bool only_peculiar;
};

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

static void add_cie(struct entries *entries, Dwarf_Off offset, const Dwarf_CIE *entry)
{
    struct cie cie = {
        .code_alignment = entry->code_alignment_factor,
        .data_alignment = entry->data_alignment_factor,
        .ra_column = entry->return_address_register,
        .address_encoding = DW_EH_PE_absptr,
        .is_signal_frame = strchr(entry->augmentation, 'S'),
    };
    if (entry->initial_instructions > entry->initial_instructions_end ||
        g_hash_table_size(entries->cies) == MAX_CIES || !read_augmentation(entries, entry, &cie))
        return;
    if (entries->rows->arch)
        cie_run(&cie, entries->rows->arch,
                (struct span){entry->initial_instructions,
                              entry->initial_instructions_end - entry->initial_instructions});
    g_hash_table_insert(entries->cies, GSIZE_TO_POINTER(offset), g_memdup2(&cie, sizeof(cie)));
}

/* Runtimes also put 'S' where they switch stacks. RULE_SIGNAL is only for the kernel's frames. */
static bool is_kernel_trampoline(const struct row_set *rows, uint64_t start_vaddr, uint64_t size)
{
    struct span code = span_slice(image_bytes(rows->image, start_vaddr), 0, size);
    return size <= TRAMPOLINE_MAX_BYTES &&
           find_sigreturn(rows->arch, (struct region){start_vaddr, code}).span.size;
}

static void add_fde(struct entries *entries, const Dwarf_FDE *entry)
{
    struct row_set *rows = entries->rows;
    const struct cie *cie =
        g_hash_table_lookup(entries->cies, GSIZE_TO_POINTER(entry->CIE_pointer));
    if (!cie || entry->start > entry->end)
        return;

    struct cursor cursor = {entry->start, entry->end, false};
    uint8_t encoding = cie->address_encoding, pointer_size = entries->holder->pointer_size;
    uint64_t start_vaddr = cfi_read_pointer(&cursor, encoding, &entries->section, pointer_size);
    uint64_t size = cfi_read_pointer(&cursor, encoding & 0x0f, &entries->section, pointer_size);
    if (cie->has_augmentation_size)
        cursor_span(&cursor, cursor_uleb(&cursor));
    struct span instructions = cursor_span(&cursor, cursor_left(&cursor));
    if (cursor.failed ||
        (entries->only_peculiar && !cie->is_signal_frame && !fde_may_be_watched(cie, instructions)))
        return;
    /* A function that the linker discarded keeps its FDE, at address 0. */
    if (start_vaddr == 0 || !rows_begin_function(rows, start_vaddr, size))
        return;

    bool is_trampoline =
        cie->is_understood && cie->is_signal_frame && is_kernel_trampoline(rows, start_vaddr, size);
    if (cie->is_understood && !is_trampoline)
        return fde_run(cie, instructions, start_vaddr, rows);
    rows_add(rows, start_vaddr,
             &(struct unwind_rule){.kind = is_trampoline ? RULE_SIGNAL : RULE_UNSUPPORTED});
    rows_count_raw(rows);
}

static void add_entries(struct entries *entries)
{
    const struct image *holder = entries->holder;
    struct span bytes = entries->section.span;
    Elf_Data data = {.d_buf = (void *)bytes.bytes, .d_size = bytes.size};
    entries->cies = g_hash_table_new_full(NULL, NULL, NULL, g_free);

    for (Dwarf_Off offset = 0, next; offset < bytes.size && !entries->rows->excess; offset = next) {
        Dwarf_CFI_Entry entry;
        next = offset;
        int status =
            dwarf_next_cfi(holder->file.bytes, &data, entries->is_eh_frame, offset, &next, &entry);
        if (status == 0 && dwarf_cfi_cie_p(&entry))
            add_cie(entries, offset, &entry.cie);
        else if (status == 0)
            add_fde(entries, &entry.fde);
        /* A terminator. Only a section header can tell that more entries follow it. */
        else if (status == 1 && holder->has_sections)
            next = offset + 4;
        if (next <= offset)
            break;
    }
    g_hash_table_unref(entries->cies);
}

static void add_eh_frame(struct row_set *rows, bool only_peculiar)
{
    struct region section = cfi_find_eh_frame(rows->image);
    if (section.span.size > CFI_MAX_BYTES)
        rows->excess = CFI_MAX_TEXT " of .eh_frame";
    add_entries(&(struct entries){rows, rows->image, section, .is_eh_frame = true,
                                  .only_peculiar = only_peculiar});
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
    add_entries(&(struct entries){rows, holder, {0, span}, .is_eh_frame = false});
}
