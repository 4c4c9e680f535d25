#include "tables/runtimes/thread_local.h"

#include "tables/runtimes/exports.h"

static const struct convention {
    uint16_t machine;
    uint32_t relocations[THREAD_LOCAL_DESCRIPTOR + 1]; /* of the slot, for each form that has one */
    int8_t glibc_vector_offset, musl_vector_offset;
} conventions[] = {
    {EM_X86_64, {0, 0, R_X86_64_TPOFF64, R_X86_64_DTPMOD64, R_X86_64_TLSDESC}, 8, 8},
    {EM_AARCH64, {0, 0, R_AARCH64_TLS_TPREL, R_AARCH64_TLS_DTPMOD, R_AARCH64_TLSDESC}, 0, -8},
};

static const struct convention *convention_of(const struct image *image)
{
    return &conventions[image->machine == conventions[1].machine];
}

/* musl has no versioned symbols, and is "libc.so" or "libc.musl-ARCH.so.1". */
static bool needs_musl(const struct image *image)
{
    struct span names = span_slice(image_bytes(image, image_dynamic_value(image, DT_STRTAB)), 0,
                                   image_dynamic_value(image, DT_STRSZ));
    return span_find(names, SPAN("GLIBC_2.")) >= names.size &&
           span_find(names, SPAN("libc.so.6")) >= names.size &&
           span_find(names, SPAN("libc.")) < names.size;
}

/* A relocation that fills a slot. Start with it zeroed. */
struct slot {
    size_t table, next;
    enum thread_local_form form;
    uint64_t elf_vaddr, symbol, addend;
};

static bool next_slot(const struct image *image, struct slot *slot)
{
    static const int64_t tags[][2] = {{DT_RELA, DT_RELASZ}, {DT_JMPREL, DT_PLTRELSZ}};
    const struct convention *convention = convention_of(image);
    for (; slot->table < G_N_ELEMENTS(tags); slot->table++, slot->next = 0) {
        const int64_t *tag = tags[slot->table];
        struct span table = span_slice(image_bytes(image, image_dynamic_value(image, tag[0])), 0,
                                       image_dynamic_value(image, tag[1]));
        for (struct cursor rest = cursor_at(table, slot->next); cursor_left(&rest);) {
            slot->next += sizeof(Elf64_Rela);
            slot->elf_vaddr = cursor_u64(&rest);
            uint64_t info = cursor_u64(&rest);
            slot->addend = cursor_u64(&rest);
            slot->symbol = ELF64_R_SYM(info);
            for (slot->form = THREAD_LOCAL_IN_SLOT; slot->form <= THREAD_LOCAL_DESCRIPTOR;
                 slot->form++)
                if (ELF64_R_TYPE(info) == convention->relocations[slot->form])
                    return true;
        }
    }
    return false;
}

static struct thread_local_place place_in(const struct image *image, const struct slot *slot,
                                          int64_t offset)
{
    const struct convention *convention = convention_of(image);
    bool is_musl = needs_musl(image);
    return (struct thread_local_place){
        .slot_vaddr = slot->elf_vaddr,
        .offset = (int32_t)offset,
        .form = slot->form,
        .vector_offset =
            (int8_t)(is_musl ? convention->musl_vector_offset : convention->glibc_vector_offset),
        .length_offset = is_musl ? 0 : -16,
        .entry_bytes = is_musl ? 8 : 16,
    };
}

static bool find_operand(const struct image *image, const struct operands *operands,
                         struct thread_local_place *where)
{
    *where = (struct thread_local_place){0};
    for (size_t i = 0; i < operands->count && !where->form; i++)
        for (struct slot slot = {0}; next_slot(image, &slot);)
            if (slot.elf_vaddr == operands->elf_vaddrs[i])
                *where = place_in(image, &slot,
                                  slot.form == THREAD_LOCAL_MODULE ? operands->block_offset : 0);
    if (!where->form && operands->thread_offset)
        *where = (struct thread_local_place){.offset = operands->thread_offset,
                                             .form = THREAD_LOCAL_FIXED};
    return where->form != THREAD_LOCAL_NONE;
}

bool thread_local_find(const struct image *image, const char *function,
                       struct thread_local_place *where)
{
    struct operands operands = export_operands(image, function);
    return find_operand(image, &operands, where);
}

bool thread_local_find_in(const struct image *image, struct region code,
                          struct thread_local_place *where)
{
    struct operands operands = code_operands(image, code);
    return find_operand(image, &operands, where);
}

/* A program's block ends at the thread pointer on x86-64, and starts two words past it on arm64. */
static int64_t program_block_offset(const struct image *image)
{
    for (const GElf_Phdr *block = image->headers; block < image->headers + image->header_count;
         block++) {
        uint64_t mask = MAX(block->p_align, 1) - 1;
        if (block->p_type == PT_TLS)
            return (int64_t)(image->machine == EM_X86_64
                                 ? -block->p_memsz - (-(block->p_vaddr + block->p_memsz) & mask)
                                 : 16 + ((block->p_vaddr - 16) & mask));
    }
    return 0;
}

bool thread_local_find_export(const struct image *image, const char *name,
                              struct thread_local_place *where)
{
    struct export variable = image_export(image, name);
    *where = (struct thread_local_place){0};
    if (!variable.is_thread_local)
        return false;
    uint64_t offset = variable.elf_vaddr - 1;
    if (image->entry_vaddr) {
        where->offset = (int32_t)((uint64_t)program_block_offset(image) + offset);
        where->form = THREAD_LOCAL_FIXED;
    }
    for (struct slot slot = {0}; next_slot(image, &slot);) {
        if (slot.symbol == variable.index) {
            *where = place_in(image, &slot, 0);
            break;
        }
        /* One with no symbol leads into the file's own block. */
        uint64_t leads_to = slot.form == THREAD_LOCAL_MODULE
                                ? span_uint(image_bytes(image, slot.elf_vaddr), 8, 8)
                                : slot.addend;
        if (!slot.symbol)
            *where = place_in(image, &slot, (int64_t)(offset - leads_to));
    }
    return where->form != THREAD_LOCAL_NONE;
}
