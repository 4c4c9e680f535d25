/* The addresses that arm64 code builds from two instructions, and its offsets of thread-locals. */
#include "tables/runtimes/operands.h"

static uint32_t bits(uint32_t word, unsigned first, unsigned count)
{
    return word >> first & ((1U << count) - 1);
}

static uint64_t adrp_page(uint32_t word, uint64_t elf_vaddr)
{
    int32_t pages = (int32_t)((bits(word, 5, 19) << 2 | bits(word, 29, 2)) << 11) >> 11;
    return (elf_vaddr & ~0xfffULL) + (uint64_t)pages * 4096;
}

void aarch64_operands(struct region code, struct operands *operands)
{
    uint64_t pages[32] = {0};
    uint32_t thread_regs = 0; /* those that hold the thread pointer, plus a constant */
    uint32_t added = 0, moved = 0;
    for (size_t at = 0; at < code.span.size; at += 4) {
        uint32_t word = (uint32_t)span_uint(code.span, at, 4);
        uint32_t target = bits(word, 0, 5), base = bits(word, 5, 5);
        bool is_add = word >> 23 == 0x122, is_load = (word >> 22 & 0x2ff) == 0x2e5;
        if ((word & 0x9f000000) == 0x90000000) {
            pages[target] = adrp_page(word, code.elf_vaddr + at);
        } else if ((word & ~31U) == 0xd53bd040) { /* mrs tpidr_el0 */
            thread_regs |= 1U << target;
        } else if (word >> 21 == 0x695) { /* movz, lsl 16: the linker's replacement for adrp */
            moved = bits(word, 5, 16) << 16;
        } else if (word >> 21 == 0x694) { /* movz: Go's whole offset */
            moved = bits(word, 5, 16);
        } else if (word >> 21 == 0x794) { /* movk */
            moved |= bits(word, 5, 16);
        } else if (is_add || is_load) {
            uint32_t offset = bits(word, 10, 12) << (is_add ? 12 * bits(word, 22, 1) : word >> 30);
            bool from_thread = thread_regs >> base & 1;
            if (pages[base] && operands->count < MAX_OPERANDS)
                operands->elf_vaddrs[operands->count++] = pages[base] + offset;
            added += from_thread ? offset : 0;
            thread_regs &= ~(1U << target);
            thread_regs |= (uint32_t)(from_thread && is_add) << target;
            pages[target] = 0;
        }
        if (is_load && added)
            break;
    }
    operands->thread_offset = (int32_t)(added ? added : thread_regs ? moved : 0);
}
