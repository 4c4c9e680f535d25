/* The stores of constants in arm64 code, which builds both address and value in registers. */
#include "tables/runtimes/java/stores.h"

#include "tables/inferred/instruction.h"

enum {
    ZERO_REG = 31,
    /* Those that a call leaves as they are. */
    SAVED_REGS = 0x3ff80000,
};

struct constants {
    uint64_t values[32];
    uint32_t known;
};

static uint32_t field(uint32_t word, unsigned first, unsigned count)
{
    return word >> first & ((1U << count) - 1);
}

static bool is_known(const struct constants *regs, uint32_t reg)
{
    return regs->known >> reg & 1;
}

static void set(struct constants *regs, uint32_t reg, bool known, uint64_t value)
{
    regs->values[reg] = value;
    regs->known = (regs->known & ~(1U << reg)) | (uint32_t)(known && reg != ZERO_REG) << reg;
}

static void store(const struct constants *regs, uint32_t word, int64_t offset,
                  struct loaded_data *data)
{
    uint32_t reg = field(word, 0, 5), base = field(word, 5, 5);
    if (is_known(regs, base) && (reg == ZERO_REG || is_known(regs, reg)))
        loaded_data_store(data, regs->values[base] + offset,
                          reg == ZERO_REG ? 0 : regs->values[reg]);
}

static void run(struct constants *regs, uint32_t word, uint64_t elf_vaddr, struct loaded_data *data)
{
    uint32_t target = field(word, 0, 5), base = field(word, 5, 5), other = field(word, 16, 5);
    if ((word & 0x9f000000) == 0x90000000) { /* adrp */
        int64_t pages = (int32_t)((field(word, 5, 19) << 2 | field(word, 29, 2)) << 11) >> 11;
        set(regs, target, true, (elf_vaddr & ~0xfffULL) + pages * 4096);
    } else if (word >> 23 == 0x122) { /* add a constant */
        uint64_t added = (uint64_t)field(word, 10, 12) << 12 * field(word, 22, 1);
        set(regs, target, is_known(regs, base), regs->values[base] + added);
    } else if (field(word, 23, 8) == 0xa5) { /* movz */
        set(regs, target, true, (uint64_t)field(word, 5, 16) << 16 * field(word, 21, 2));
    } else if ((word & 0xffe0ffe0) == 0xaa0003e0) { /* mov */
        set(regs, target, is_known(regs, other), regs->values[other]);
    } else if (word >> 22 == 0x3e4) { /* str */
        store(regs, word, 8LL * field(word, 10, 12), data);
    } else if ((word & 0xffe00c00) == 0xf8000000) { /* stur */
        store(regs, word, (int32_t)(word << 11) >> 23, data);
    } else if (regs->known) {
        struct instruction rest = aarch64_decode((struct span){(const uint8_t *)&word, 4});
        regs->known &= ~rest.clobbers;
        for (int i = 0; i < rest.effect_count; i++)
            if (rest.effects[i].kind != EFFECT_STORE)
                set(regs, rest.effects[i].reg, false, 0);
        regs->known &= !instruction_goes_on(&rest) ? 0 : rest.flow == FLOW_CALL ? SAVED_REGS : ~0U;
    }
}

void java_aarch64_stores(struct region code, struct loaded_data *data)
{
    struct constants regs = {0};
    for (size_t at = 0; at < code.span.size; at += 4)
        run(&regs, (uint32_t)span_uint(code.span, at, 4), code.elf_vaddr + at, data);
}
