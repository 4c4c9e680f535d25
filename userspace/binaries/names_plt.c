/*
 * PLT stubs have no symbols, and each linker orders and pads them its own way. So each stub is
 * decoded to the GOT slot that it jumps through, and the slot's relocation names it.
 */
#include "binaries/names_source.h"

#include <string.h>

struct stub_finder {
    const struct name_source *source;
    GArray *relocations; /* GElf_Rela, by slot */
    GArray *stubs;
};

static int compare_slots(const void *left, const void *right)
{
    const GElf_Rela *a = left, *b = right;
    return (a->r_offset > b->r_offset) - (a->r_offset < b->r_offset);
}

static void add_relocations(struct stub_finder *finder, enum name_part part, uint64_t first)
{
    GElf_Rela relocation;
    for (int i = (int)first; gelf_getrela(finder->source->parts[part], i, &relocation); i++)
        switch (GELF_R_TYPE(relocation.r_info)) {
        case R_X86_64_JUMP_SLOT:
        case R_X86_64_GLOB_DAT:
        case R_X86_64_IRELATIVE:
        case R_AARCH64_JUMP_SLOT:
        case R_AARCH64_GLOB_DAT:
        case R_AARCH64_IRELATIVE:
            g_array_append_val(finder->relocations, relocation);
            break;
        default:
            break;
        }
}

static void add_stub(struct stub_finder *finder, uint64_t elf_vaddr, size_t size,
                     uint64_t slot_vaddr)
{
    guint index;
    if (!g_array_binary_search(finder->relocations, &(GElf_Rela){.r_offset = slot_vaddr},
                               compare_slots, &index))
        return;
    const GElf_Rela *relocation = &g_array_index(finder->relocations, GElf_Rela, index);
    struct plt_stub stub = {.elf_vaddr = elf_vaddr, .size = (uint32_t)size};
    int symbol_index = (int)GELF_R_SYM(relocation->r_info);
    GElf_Sym symbol;
    if (symbol_index && gelf_getsym(finder->source->parts[PART_DYNSYM], symbol_index, &symbol))
        stub.name = name_source_string(finder->source->parts[PART_DYNSTR], symbol.st_name);
    else
        stub.resolver_vaddr = (uint64_t)relocation->r_addend;
    g_array_append_val(finder->stubs, stub);
}

static uint32_t word_at(const uint8_t *bytes)
{
    uint32_t word;
    memcpy(&word, bytes, sizeof word);
    return GUINT32_FROM_LE(word);
}

/* The slot of the stub whose first 16 bytes are @code, or 0. */
static uint64_t x86_64_slot(const struct name_source *source, const uint8_t *code,
                            uint64_t elf_vaddr)
{
    size_t at = memcmp(code, "\xf3\x0f\x1e\xfa", 4) == 0 ? 4 : 0; /* endbr64 */
    GElf_Rela lazy;
    if (code[at] == 0x68 && /* push $index: the lazy half of a stub in .plt.sec */
        gelf_getrela(source->parts[PART_PLT_RELOCATIONS], (int)word_at(code + at + 1), &lazy))
        return lazy.r_offset;
    if (code[at] == 0x41 && code[at + 1] == 0xbb) /* mov $index, %r11d */
        at += 6;
    else if (code[at] == 0xf2) /* bnd */
        at++;
    if (code[at] != 0xff || code[at + 1] != 0x25) /* jmp *slot(%rip) */
        return 0;
    return elf_vaddr + at + 6 + (uint64_t)(int32_t)word_at(code + at + 2);
}

static void find_x86_64_stubs(struct stub_finder *finder, const uint8_t *code, size_t size,
                              uint64_t elf_vaddr)
{
    for (size_t at = 0, length; at < size; at += length) {
        uint8_t stub[16] = {0};
        memcpy(stub, code + at, MIN(sizeof stub, size - at));
        /* A stub that is never bound lazily may be a jump padded to 8 bytes. */
        bool is_short = (stub[0] == 0xff && stub[1] == 0x25 && stub[6] != 0x68) || stub[0] == 0xf2;
        length = is_short ? 8 : 16;
        add_stub(finder, elf_vaddr + at, length, x86_64_slot(finder->source, stub, elf_vaddr + at));
    }
}

/* [bti c]; adrp x16, page; ldr x17, [x16, offset]; ...; br x17 */
static void find_aarch64_stubs(struct stub_finder *finder, const uint8_t *code, size_t size,
                               uint64_t elf_vaddr)
{
    const uint32_t bti_c = 0xd503245f, br_x17 = 0xd61f0220;
    for (size_t at = 0; at + 12 <= size; at += 4) {
        uint32_t adrp = word_at(code + at), ldr = word_at(code + at + 4);
        if ((adrp & 0x9f00001f) != 0x90000010 || (ldr & 0xffc003ff) != 0xf9400211)
            continue;
        uint64_t pages = (adrp >> 3 & 0x1ffffc) | (adrp >> 29 & 3);
        uint64_t page = ((elf_vaddr + at) & ~0xfffULL) + (((pages ^ 0x100000) - 0x100000) << 12);
        size_t start = at && word_at(code + at - 4) == bti_c ? at - 4 : at;
        at += 8;
        while (at + 8 <= size && word_at(code + at) != br_x17)
            at += 4;
        add_stub(finder, elf_vaddr + start, at + 4 - start, page + (ldr >> 10 & 0xfff) * 8ULL);
    }
}

GArray *name_source_plt_stubs(const struct name_source *source)
{
    g_autoptr(GArray) relocations = g_array_new(false, false, sizeof(GElf_Rela));
    struct stub_finder finder = {source, relocations,
                                 g_array_new(false, false, sizeof(struct plt_stub))};
    add_relocations(&finder, PART_PLT_RELOCATIONS, 0);
    add_relocations(&finder, PART_GOT_RELOCATIONS, source->facts.first_got_relocation);
    g_array_sort(relocations, compare_slots);

    for (int part = PART_PLT; part < PART_COUNT; part++) {
        const Elf_Data *code = source->parts[part];
        if (code && source->facts.machine == EM_X86_64)
            find_x86_64_stubs(&finder, code->d_buf, code->d_size, source->facts.part_vaddrs[part]);
        if (code && source->facts.machine == EM_AARCH64)
            find_aarch64_stubs(&finder, code->d_buf, code->d_size, source->facts.part_vaddrs[part]);
    }
    return finder.stubs;
}
