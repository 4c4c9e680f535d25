/* The operands of x86-64's mov and lea, in the forms that the ABI gives for thread-locals. */
#include "tables/runtimes/operands.h"

#include "tables/inferred/instruction.h"

enum {
    PREFIX_FS = 0x64,
    PREFIX_DATA16 = 0x66,
    LOAD = 0x8b,
    LEA = 0x8d,
    MOVE_CONSTANT = 0xc7,
};

/* What the instructions so far have left in a register. */
enum base {
    BASE_NONE,
    BASE_THREAD,
    BASE_BLOCK,
};

static void read_operand(struct span bytes, uint64_t end_vaddr, enum base *base,
                         struct operands *operands)
{
    struct cursor cursor = cursor_over(bytes);
    bool is_fs = false;
    uint8_t opcode = cursor_u8(&cursor);
    for (; opcode == PREFIX_FS || opcode == PREFIX_DATA16 || opcode >> 4 == 4;
         opcode = cursor_u8(&cursor))
        is_fs |= opcode == PREFIX_FS;
    uint8_t form = cursor_u8(&cursor) & 0xc7;
    int32_t last = (int32_t)span_uint(bytes, bytes.size - 4, 4);

    if (opcode == MOVE_CONSTANT && form == 0xc0 && last < 0 && !operands->thread_offset)
        operands->thread_offset = last; /* the linker's replacement for a load from the GOT */
    if (opcode != LOAD && opcode != LEA)
        return;
    if (form == 5 && operands->count < MAX_OPERANDS) {
        operands->elf_vaddrs[operands->count++] = end_vaddr + last;
        /* Only a request for one variable is padded. */
        *base = bytes.bytes[0] == PREFIX_DATA16 ? BASE_NONE : BASE_BLOCK;
    } else if (is_fs && form == 4 && last <= 0 && !operands->thread_offset) {
        operands->thread_offset = last;
        *base = last ? BASE_NONE : BASE_THREAD;
    } else if (form >> 6 != 3) {
        if (form == 0x80 && *base != BASE_NONE) /* disp32(%rax) */
            *(*base == BASE_THREAD ? &operands->thread_offset : &operands->block_offset) = last;
        *base = BASE_NONE;
    }
}

void x86_64_operands(struct region code, struct operands *operands)
{
    enum base base = BASE_NONE;
    for (size_t at = 0; at < code.span.size;) {
        size_t size = x86_64_decode(span_from(code.span, at)).size;
        read_operand(span_slice(code.span, at, size), code.elf_vaddr + at + size, &base, operands);
        at += size;
    }
}
