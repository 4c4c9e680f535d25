#include "probes/operation.h"

/* An address takes two instructions: adrp gives its page, and an add or a load the rest. */
struct pages {
    uint32_t held; /* a bit for each register that holds a page */
    uint64_t of_reg[32];
};

static bool is_exclusive(uint32_t word)
{
    return (word & 0x3f800000) == 0x08000000;
}

static bool loads_exclusive(uint32_t word)
{
    bool is_casp = (word & 0x80200000) == 0x00200000;
    return is_exclusive(word) && !is_casp && word & 1 << 22;
}

/* What the kernel can neither step out of line nor emulate. */
static bool is_refused(uint32_t word)
{
    bool is_hint = (word & 0xfffff01f) == 0xd503201f;
    unsigned hint = word >> 5 & 0x7f;
    bool is_nop_pac_or_bti = hint == 0 || (hint >= 24 && hint <= 27) || (hint & ~6U) == 32;
    return (is_hint && !is_nop_pac_or_bti) || is_exclusive(word) ||
           (word & 0xff000000) == 0xd4000000 || /* svc, brk */
           (word & 0xfff00000) == 0xd5100000 || /* msr */
           (word & 0xfff8f01f) == 0xd500401f || /* msr of an immediate */
           (word & 0xfe000800) == 0xd6000800 || /* retaa, braa */
           (word & 0x3f000000) == 0x1c000000 || /* a vector load of a literal */
           (word & 0xff000000) == 0xd8000000 || /* prfm of a literal */
           (word & 0x3b200c00) == 0x19000400;   /* cpy, set */
}

const struct convention convention_aarch64 = {{0, 1, 2, 3}, 0, 3U << 30};

static bool is_emulated(uint32_t word, const struct instruction *decoded)
{
    return (decoded->flow >= FLOW_CALL && decoded->flow <= FLOW_RETURN) ||
           (word & 0x1f000000) == 0x10000000 || /* adr, adrp */
           (word & 0x3f000000) == 0x18000000;   /* ldr of a literal */
}

/* An instruction that is not among these few is taken to change everything. */
static void read_regs(struct operation *operation, uint32_t word)
{
    unsigned to = word & 31;
    bool is_nop_or_bti = word == 0xd503201f || (word & 0xffffff3f) == 0xd503241f;
    bool computes = (word & 0x1c000000) == 0x10000000 || (word & 0x1e000000) == 0x0a000000;
    bool compares = (word & 0x3f00001f) == 0x3100001f || (word & 0x3f00001f) == 0x2b00001f ||
                    (word & 0x7f00001f) == 0x6a00001f || (word & 0x7f80001f) == 0x7200001f;
    operation->written_regs = is_nop_or_bti || compares ? 0 : computes ? 1U << to : ~0U;
    if ((word & 0xffe0ffe0) == 0xaa0003e0 && (word >> 16 & 31) != 31) /* mov */
        operation->copied_reg = 1U << (word >> 16 & 31);
}

static void read_address(struct operation *operation, uint32_t word, uint32_t clobbers,
                         struct pages *pages)
{
    unsigned to = word & 31, base = word >> 5 & 31;
    uint64_t low = word >> 10 & 0xfff;
    int64_t distance = (int64_t)((int32_t)(word << 8) >> 13) * 4 + (word >> 29 & 3);
    bool adds = (word & 0xffc00000) == 0x91000000;
    operation->loads = (word & 0xffc00000) == 0xf9400000;
    if ((adds || operation->loads) && pages->held >> base & 1)
        operation->named_vaddr = pages->of_reg[base] + (adds ? low : 8 * low);
    pages->held &= ~(adds || operation->loads ? 1U << to : clobbers);

    if ((word & 0x9f000000) == 0x10000000) /* adr */
        operation->named_vaddr = operation->elf_vaddr + (uint64_t)distance;
    if ((word & 0x9f000000) == 0x90000000) { /* adrp */
        pages->of_reg[to] = (operation->elf_vaddr & ~0xfffULL) + (uint64_t)(distance * 4096);
        pages->held |= 1U << to;
    }
}

void operations_aarch64(struct region code, GArray *operations)
{
    g_autoptr(GHashTable) pages_at = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    struct pages pages = {0};
    bool goes_on = true, in_exclusive = false;
    for (size_t at = 0; at + 4 <= code.span.size; at += 4) {
        uint32_t word = (uint32_t)span_uint(code.span, at, 4);
        struct instruction decoded = aarch64_decode(span_from(code.span, at));
        /* A trap between an exclusive load and its store would make the store fail for ever. */
        struct operation operation = {.elf_vaddr = code.elf_vaddr + at,
                                      .size = 4,
                                      .flow = decoded.flow,
                                      .bears_probe = !in_exclusive && !is_refused(word),
                                      .is_emulated = is_emulated(word, &decoded)};
        read_regs(&operation, word);
        const struct pages *jumped = g_hash_table_lookup(pages_at, GSIZE_TO_POINTER(at));
        if (!goes_on && jumped)
            pages = *jumped;
        read_address(&operation, word, decoded.clobbers, &pages);
        if (decoded.is_direct) {
            operation.target_vaddr = operation.elf_vaddr + (uint64_t)(int64_t)decoded.distance;
            g_hash_table_insert(pages_at, GSIZE_TO_POINTER(operation.target_vaddr - code.elf_vaddr),
                                g_memdup2(&pages, sizeof(pages)));
        }
        goes_on = instruction_goes_on(&decoded);
        in_exclusive = is_exclusive(word) ? loads_exclusive(word) : in_exclusive && goes_on;
        g_array_append_val(operations, operation);
    }
}
