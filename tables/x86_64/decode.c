#include "tables/x86_64/flow.h"

enum {
    RBP = 6,
    RSP = 7,
    NO_REG = -1,
    INT3 = 0xcc,
};

/* The DWARF number of the general register that @reg is, or is part of. */
static int reg_number(ZydisRegister reg)
{
    static const uint8_t numbers[] = {0, 2, 1, 3, 7, 6, 4, 5, 8, 9, 10, 11, 12, 13, 14, 15};
    unsigned index =
        ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, reg) - ZYDIS_REGISTER_RAX;
    return index < sizeof(numbers) ? numbers[index] : NO_REG;
}

static int whole_reg(const ZydisDecodedOperand *operand)
{
    bool whole = operand->type == ZYDIS_OPERAND_TYPE_REGISTER && operand->size == 64 &&
                 operand->visibility != ZYDIS_OPERAND_VISIBILITY_HIDDEN;
    return whole ? reg_number(operand->reg.value) : NO_REG;
}

/* The register of an operand `offset(%reg)`. */
static int base_reg(const ZydisDecodedOperand *operand)
{
    bool simple = operand->type == ZYDIS_OPERAND_TYPE_MEMORY && !operand->mem.index;
    return simple ? reg_number(operand->mem.base) : NO_REG;
}

static bool add_effect(struct instruction *result, enum effect_kind kind, int reg, int base,
                       int64_t offset)
{
    if (reg != NO_REG && base != NO_REG)
        instruction_add(result, kind, reg, base, offset);
    return reg != NO_REG && base != NO_REG;
}

static bool add_move(struct instruction *result, const ZydisDecodedOperand *to,
                     const ZydisDecodedOperand *from)
{
    return add_effect(result, EFFECT_SET, whole_reg(to), whole_reg(from), 0) ||
           add_effect(result, EFFECT_LOAD, whole_reg(to), base_reg(from), from->mem.disp.value) ||
           add_effect(result, EFFECT_STORE, whole_reg(from), base_reg(to), to->mem.disp.value);
}

/*
 * False if the effects do not tell all that the instruction does to general registers. With the
 * hidden ones, each of these instructions has two operands or more.
 */
static bool add_effects(struct instruction *result, ZydisMnemonic mnemonic,
                        const ZydisDecodedOperand *to, const ZydisDecodedOperand *from)
{
    switch (mnemonic) {
    case ZYDIS_MNEMONIC_PUSH:
    case ZYDIS_MNEMONIC_PUSHFQ:
        add_effect(result, EFFECT_STORE, whole_reg(to), RSP, -8);
        return add_effect(result, EFFECT_SET, RSP, RSP, -8);
    case ZYDIS_MNEMONIC_POP:
    case ZYDIS_MNEMONIC_POPFQ:
        add_effect(result, EFFECT_SET, RSP, RSP, 8);
        add_effect(result, EFFECT_LOAD, whole_reg(to), RSP, -8);
        return true;
    case ZYDIS_MNEMONIC_LEAVE:
        add_effect(result, EFFECT_SET, RSP, RBP, 8);
        return add_effect(result, EFFECT_LOAD, RBP, RSP, -8);
    case ZYDIS_MNEMONIC_MOV:
        return add_move(result, to, from);
    case ZYDIS_MNEMONIC_LEA:
        return add_effect(result, EFFECT_SET, whole_reg(to), base_reg(from), from->mem.disp.value);
    case ZYDIS_MNEMONIC_ADD:
    case ZYDIS_MNEMONIC_SUB:
        return from->type == ZYDIS_OPERAND_TYPE_IMMEDIATE &&
               add_effect(result, EFFECT_SET, whole_reg(to), whole_reg(to),
                          mnemonic == ZYDIS_MNEMONIC_ADD ? from->imm.value.s : -from->imm.value.s);
    default:
        return false;
    }
}

static uint32_t written_regs(const ZydisDecodedOperand *operands, size_t count)
{
    uint32_t written = 0;
    for (const ZydisDecodedOperand *operand = operands; operand < operands + count; operand++) {
        bool is_written = operand->type == ZYDIS_OPERAND_TYPE_REGISTER &&
                          (operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE);
        int reg = is_written ? reg_number(operand->reg.value) : NO_REG;
        written |= reg == NO_REG ? 0 : 1U << reg;
    }
    return written;
}

struct instruction x86_64_decode(struct span code)
{
    /* Zeros pad sections in any number, and an odd one would swallow the next instruction. */
    uint8_t filler = code.bytes[0] == INT3 ? INT3 : 0, size = 0;
    while (size < code.size && size < UINT8_MAX && code.bytes[size] == filler)
        size++;
    /* A call may run into a row of int3. The last stands alone, so it still parts two functions. */
    if (size > 1)
        return (struct instruction){.size = size - (filler == INT3), .flow = FLOW_TRAP};

    ZydisDecoder decoder;
    ZydisDecoderContext context;
    ZydisDecodedInstruction decoded;
    ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    if (ZYAN_FAILED(
            ZydisDecoderDecodeInstruction(&decoder, &context, code.bytes, code.size, &decoded)))
        return (struct instruction){.size = 1, .flow = FLOW_TRAP};

    struct instruction result = {.size = decoded.length, .flow = x86_flow_of(&decoded)};
    result.is_direct = result.flow >= FLOW_CALL && decoded.raw.imm[0].is_relative;
    result.distance = (int32_t)(decoded.raw.imm[0].value.u + decoded.length);
    if (result.flow != FLOW_NEXT)
        return result;

    ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
    ZydisDecoderDecodeOperands(&decoder, &context, &decoded, operands, decoded.operand_count);
    if (!add_effects(&result, decoded.mnemonic, &operands[0], &operands[1]))
        result.clobbers = written_regs(operands, decoded.operand_count);
    result.clears_fp = decoded.mnemonic == ZYDIS_MNEMONIC_XOR && result.clobbers == 1U << RBP &&
                       operands[1].type == ZYDIS_OPERAND_TYPE_REGISTER &&
                       operands[1].reg.value == operands[0].reg.value;
    return result;
}
