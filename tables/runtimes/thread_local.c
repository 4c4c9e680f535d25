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

/* musl has no versioned symbols, and is "libc.so" or "libc.musl-ARCH.so.1". */
static bool needs_glibc(const struct image *image)
{
    struct span names = span_slice(image_bytes(image, image_dynamic_value(image, DT_STRTAB)), 0,
                                   image_dynamic_value(image, DT_STRSZ));
    return span_find(names, SPAN("GLIBC_2.")) < names.size;
}

static uint32_t relocation_type(const struct image *image, uint64_t slot_vaddr)
{
    static const int64_t tags[][2] = {{DT_RELA, DT_RELASZ}, {DT_JMPREL, DT_PLTRELSZ}};
    for (size_t i = 0; i < G_N_ELEMENTS(tags); i++) {
        struct span table = span_slice(image_bytes(image, image_dynamic_value(image, tags[i][0])),
                                       0, image_dynamic_value(image, tags[i][1]));
        for (size_t at = 0; at < table.size; at += sizeof(Elf64_Rela))
            if (span_uint(table, at + offsetof(Elf64_Rela, r_offset), 8) == slot_vaddr)
                return ELF64_R_TYPE(span_uint(table, at + offsetof(Elf64_Rela, r_info), 8));
    }
    return 0;
}

static enum thread_local_form slot_form(const struct image *image,
                                        const struct convention *convention, uint64_t slot_vaddr)
{
    uint32_t type = relocation_type(image, slot_vaddr);
    for (int form = THREAD_LOCAL_IN_SLOT; form <= THREAD_LOCAL_DESCRIPTOR; form++)
        if (type == convention->relocations[form])
            return form;
    return THREAD_LOCAL_NONE;
}

bool thread_local_find(const struct image *image, const char *function,
                       struct thread_local_place *where)
{
    const struct convention *convention = &conventions[image->machine == conventions[1].machine];
    struct operands operands = export_operands(image, function);
    *where = (struct thread_local_place){0};
    for (size_t i = 0; i < operands.count; i++) {
        enum thread_local_form form = slot_form(image, convention, operands.elf_vaddrs[i]);
        if (form == THREAD_LOCAL_NONE)
            continue;
        bool is_glibc = needs_glibc(image);
        *where = (struct thread_local_place){
            .slot_vaddr = operands.elf_vaddrs[i],
            .offset = form == THREAD_LOCAL_MODULE ? operands.block_offset : 0,
            .form = form,
            .vector_offset = (int8_t)(is_glibc ? convention->glibc_vector_offset
                                               : convention->musl_vector_offset),
            .length_offset = is_glibc ? -16 : 0,
            .entry_bytes = is_glibc ? 16 : 8,
        };
        return true;
    }
    if (operands.thread_offset)
        *where = (struct thread_local_place){.offset = operands.thread_offset,
                                             .form = THREAD_LOCAL_FIXED};
    return where->form != THREAD_LOCAL_NONE;
}
