/* The few instruction classes that make and unmake frames. They have fixed fields. */
#include "tables/inferred/instruction.h"

/* As a base or in an addition, register 31 is the stack pointer; elsewhere it reads as zero. */
enum {
    FP = 29,
    SP = 31,
    ZERO = 31
};

static uint32_t field(uint32_t word, unsigned low, unsigned width)
{
    return word >> low & ((1U << width) - 1);
}

static int32_t signed_field(uint32_t word, unsigned low, unsigned width)
{
    return (int32_t)(word << (32 - low - width)) >> (32 - width);
}

static uint32_t general_reg_bit(unsigned reg)
{
    return reg == ZERO ? 0 : 1U << reg;
}

static void set_direct(struct instruction *result, enum flow flow, int32_t instructions)
{
    result->flow = flow;
    result->is_direct = true;
    result->distance = 4 * instructions;
}

static void decode_control(struct instruction *result, uint32_t word)
{
    if (field(word, 26, 5) == 0x05) /* b, bl */
        set_direct(result, word >> 31 ? FLOW_CALL : FLOW_JUMP, signed_field(word, 0, 26));
    else if (word >> 24 == 0x54 || field(word, 25, 6) == 0x1a) /* b.cond, cbz, cbnz */
        set_direct(result, FLOW_BRANCH, signed_field(word, 5, 19));
    else if (field(word, 25, 6) == 0x1b) /* tbz, tbnz */
        set_direct(result, FLOW_BRANCH, signed_field(word, 5, 14));
    else if (word >> 25 == 0x6b) /* br, blr, ret */
        result->flow =
            (enum flow[]){FLOW_JUMP, FLOW_CALL, FLOW_RETURN, FLOW_TRAP}[field(word, 21, 2)];
    else if (word == 0xd4000001)
        result->flow = FLOW_SYSTEM_CALL;
    else if (word >> 24 == 0xd4)
        result->flow = FLOW_TRAP;
    else if (word == 0xd503201f)
        result->flow = FLOW_PADDING;
    else if (word >> 21 == 0x6a9) /* mrs */
        result->clobbers = general_reg_bit(field(word, 0, 5));
}

struct access {
    bool loads;
    bool is_whole; /* of 64-bit general registers */
    bool writes_back;
    bool is_post_indexed;
    int32_t offset;
    unsigned reg_count;
};

static void add_access(struct instruction *result, uint32_t word, struct access access)
{
    unsigned base = field(word, 5, 5);
    bool is_vector = field(word, 26, 1);
    if (access.writes_back) {
        instruction_add(result, EFFECT_SET, base, base, access.offset);
        access.offset = access.is_post_indexed ? -access.offset : 0;
    }
    for (unsigned i = 0; i < access.reg_count && !is_vector; i++) {
        unsigned reg = field(word, 10 * i, 5);
        if (access.is_whole && reg != ZERO)
            instruction_add(result, access.loads ? EFFECT_LOAD : EFFECT_STORE, reg, base,
                            access.offset + 8 * (int)i);
        else if (access.loads)
            result->clobbers |= general_reg_bit(reg);
    }
}

static void decode_memory(struct instruction *result, uint32_t word)
{
    struct access access = {
        .loads = field(word, 22, 2), .is_whole = word >> 30 == 3, .reg_count = 1};
    if (field(word, 27, 3) == 5) { /* ldp, stp */
        unsigned scale = 2 + (field(word, 26, 1) ? word >> 30 : word >> 31);
        access = (struct access){field(word, 22, 1),
                                 word >> 30 == 2,
                                 field(word, 23, 1),
                                 field(word, 23, 2) == 1,
                                 signed_field(word, 15, 7) * (1 << scale),
                                 2};
    } else if (field(word, 27, 3) == 7 && access.is_whole && field(word, 22, 2) == 2) {
        access.reg_count = 0;                                   /* prfm */
    } else if (field(word, 27, 3) == 7 && field(word, 24, 1)) { /* ldr, str */
        access.offset = (int32_t)field(word, 10, 12) * 8;
    } else if (field(word, 27, 3) == 7 && !field(word, 21, 1)) { /* the same, unscaled or indexed */
        access.offset = signed_field(word, 12, 9);
        access.writes_back = field(word, 10, 1);
        access.is_post_indexed = field(word, 10, 2) == 1;
    } else {
        access.is_whole = false;
    }
    add_access(result, word, access);
}

static void decode_arithmetic(struct instruction *result, uint32_t word)
{
    unsigned to = field(word, 0, 5);
    bool sets_flags = field(word, 29, 1);
    if ((word & 0xbf800000) == 0x91000000) { /* add, sub */
        int32_t amount = (int32_t)field(word, 10, 12) << (12 * field(word, 22, 1));
        instruction_add(result, EFFECT_SET, to, field(word, 5, 5),
                        field(word, 30, 1) ? -amount : amount);
        return;
    }
    bool can_write_sp = (field(word, 23, 6) == 0x24 && field(word, 29, 2) != 3) || /* and, orr */
                        (field(word, 21, 8) == 0x59 && !sets_flags); /* add, sub: extended */
    bool only_compares = field(word, 21, 8) == 0xd2;                 /* ccmp */
    result->clobbers = only_compares ? 0 : can_write_sp ? 1U << to : general_reg_bit(to);
    result->clears_fp =
        to == FP && ((word & 0x7fffffe0) == 0x52800000 || (word & 0x7fffffe0) == 0x2a1f03e0);
}

struct instruction aarch64_decode(struct span code)
{
    uint32_t word = span_uint(code, 0, 4);
    struct instruction result = {.size = 4};
    if (field(word, 27, 2) == 0 && !field(word, 26, 1))
        result.flow = FLOW_TRAP;
    else if (field(word, 26, 3) == 5)
        decode_control(&result, word);
    else if (field(word, 27, 1) && !field(word, 25, 1))
        decode_memory(&result, word);
    else if (field(word, 26, 3) == 4 || field(word, 25, 3) == 5)
        decode_arithmetic(&result, word);
    return result;
}
