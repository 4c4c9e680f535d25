/* 32-bit programs can be probed too, though their stacks are not walked. */
#include "probes/operation.h"

#include "tables/x86_64/flow.h"

/*
 * The kernel refuses these prefixes, and an operand size on a jump or call, as on that of
 * __tls_get_addr. It says nothing if no process has mapped the file yet. It
 * judges an AVX instruction by the old one with the same opcode: it refuses vmovd, and would
 * emulate vpbroadcastb as a jump. It also refuses interrupts and hlt.
 */
static bool bears_probe(const ZydisDecodedInstruction *decoded)
{
    static const uint8_t refused[] = {0xf0, 0x26, 0x2e, 0x36, 0x3e}; /* lock, es, cs, ss, ds */
    for (unsigned i = 0; i < decoded->raw.prefix_count; i++)
        if (memchr(refused, decoded->raw.prefixes[i].value, sizeof(refused)) ||
            (decoded->raw.prefixes[i].value == 0x66 && x86_flow_of(decoded) >= FLOW_CALL))
            return false;
    return decoded->encoding == ZYDIS_INSTRUCTION_ENCODING_LEGACY &&
           decoded->meta.category != ZYDIS_CATEGORY_INTERRUPT &&
           decoded->mnemonic != ZYDIS_MNEMONIC_HLT;
}

const struct convention convention_x86_64 = {{5, 4, 1, 2}, 0, 1U << 7};

static bool is_emulated(const ZydisDecodedInstruction *decoded, const struct operation *operation)
{
    bool is_short = decoded->opcode_map == ZYDIS_OPCODE_MAP_DEFAULT && decoded->length <= 2;
    if (operation->target_vaddr) /* but not xbegin, loop or jrcxz */
        return decoded->opcode != 0xc7 && (decoded->opcode < 0xe0 || decoded->opcode > 0xe3);
    return is_short && ((decoded->opcode & 0xf8) == 0x50 || /* push */
                        (decoded->opcode == 0x90 && decoded->length == 1));
}

static uint32_t reg_bit(const ZydisDecodedOperand *operand)
{
    static const uint8_t dwarf_numbers[] = {0, 2, 1, 3, 7, 6, 4, 5, 8, 9, 10, 11, 12, 13, 14, 15};
    if (operand->type != ZYDIS_OPERAND_TYPE_REGISTER)
        return 0;
    ZydisRegister whole =
        ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, operand->reg.value);
    return ZydisRegisterGetClass(whole) == ZYDIS_REGCLASS_GPR64
               ? 1U << dwarf_numbers[ZydisRegisterGetId(whole)]
               : 0;
}

static void read_regs(struct operation *operation, const ZydisDecodedInstruction *decoded,
                      const ZydisDecodedOperand *operands)
{
    for (unsigned i = 0; i < decoded->operand_count; i++)
        if (operands[i].actions & ZYDIS_OPERAND_ACTION_MASK_WRITE)
            operation->written_regs |= reg_bit(&operands[i]);
    if (decoded->mnemonic == ZYDIS_MNEMONIC_MOV && decoded->operand_width == 64)
        operation->copied_reg = reg_bit(&operands[1]);
    bool to_sp = decoded->operand_count && reg_bit(operands) == convention_x86_64.return_regs;
    if (decoded->mnemonic == ZYDIS_MNEMONIC_POP && !to_sp)
        operation->popped_bytes = decoded->operand_width / 8;
    if (decoded->mnemonic == ZYDIS_MNEMONIC_ADD && to_sp &&
        operands[1].type == ZYDIS_OPERAND_TYPE_IMMEDIATE && operands[1].imm.value.u <= UINT8_MAX)
        operation->popped_bytes = (uint8_t)operands[1].imm.value.u;
    if (operation->flow == FLOW_BRANCH)
        operation->condition = 16 | (decoded->opcode & 15);
}

static void read_operand(struct operation *operation, const ZydisDecodedInstruction *decoded,
                         const ZydisDecodedOperand *operand, bool is_fixed)
{
    ZyanU64 address = 0;
    bool is_known =
        ZYAN_SUCCESS(ZydisCalcAbsoluteAddress(decoded, operand, operation->elf_vaddr, &address));
    if (operand->type == ZYDIS_OPERAND_TYPE_IMMEDIATE) {
        if (operand->imm.is_relative)
            operation->target_vaddr = address;
        else if (is_fixed && decoded->mnemonic == ZYDIS_MNEMONIC_MOV)
            operation->named_vaddr = operand->imm.value.u;
    } else if (operand->type == ZYDIS_OPERAND_TYPE_MEMORY && is_known) {
        operation->named_vaddr = address;
        operation->loads = decoded->mnemonic != ZYDIS_MNEMONIC_LEA;
    } else if (operand->type == ZYDIS_OPERAND_TYPE_MEMORY && is_fixed && !operand->mem.base) {
        operation->named_vaddr = (uint64_t)operand->mem.disp.value;
    }
}

void operations_x86(const struct image *image, struct region code, GArray *operations)
{
    /* Only at a fixed address can a plain number be an address. */
    GElf_Ehdr header;
    bool is_fixed = gelf_getehdr(image->elf, &header) && header.e_type == ET_EXEC;
    bool is_wide = image->machine == EM_X86_64;
    ZydisDecoder decoder;
    ZydisDecoderInit(&decoder, is_wide ? ZYDIS_MACHINE_MODE_LONG_64 : ZYDIS_MACHINE_MODE_LEGACY_32,
                     is_wide ? ZYDIS_STACK_WIDTH_64 : ZYDIS_STACK_WIDTH_32);

    ZydisDecodedInstruction decoded;
    ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
    /* Past bytes that do not decode, a breakpoint might land in data or inside an instruction. */
    for (size_t at = 0;
         at < code.span.size &&
         ZYAN_SUCCESS(ZydisDecoderDecodeFull(&decoder, code.span.bytes + at, code.span.size - at,
                                             &decoded, operands));
         at += decoded.length) {
        struct operation operation = {.elf_vaddr = code.elf_vaddr + at,
                                      .size = decoded.length,
                                      .flow = x86_flow_of(&decoded),
                                      .bears_probe = bears_probe(&decoded)};
        if (operation.flow == FLOW_CALL)
            operation.pushed_bytes = decoded.stack_width / 8;
        for (unsigned i = 0; i < decoded.operand_count_visible; i++)
            read_operand(&operation, &decoded, &operands[i], is_fixed);
        read_regs(&operation, &decoded, operands);
        operation.is_emulated = is_emulated(&decoded, &operation);
        g_array_append_val(operations, operation);
    }
}
