#include "tables/cfi/expression.h"

#include <dwarf.h>

#define MAX_DEPTH 8

struct machine {
    struct cursor code;
    int reg_count;
    size_t depth;
    struct term stack[MAX_DEPTH];
};

static bool push(struct machine *machine, int base, uint64_t offset)
{
    if (machine->depth == MAX_DEPTH)
        return false;
    machine->stack[machine->depth++] =
        (struct term){.base = base, .index = TERM_NO_REG, .offset = offset};
    return true;
}

static bool push_register(struct machine *machine, uint64_t reg)
{
    return reg < (uint64_t)machine->reg_count &&
           push(machine, (int)reg, cursor_sleb(&machine->code));
}

static bool is_constant(const struct term *term)
{
    return term->base == TERM_NO_REG && term->index == TERM_NO_REG && !term->loads;
}

static bool multiply(struct term *term, uint64_t factor)
{
    if (term->loads || term->index != TERM_NO_REG || term->base == TERM_CFA)
        return false;
    *term = (struct term){.base = TERM_NO_REG,
                          .index = term->base,
                          .scale = term->base == TERM_NO_REG ? 0 : factor,
                          .offset = term->offset * factor};
    return true;
}

static bool add(struct term *sum, struct term other)
{
    if (is_constant(&other)) {
        *(sum->loads ? &sum->addend : &sum->offset) += other.offset;
        return true;
    }
    /* A second plain register becomes the index. */
    if (sum->base != TERM_NO_REG && other.base != TERM_NO_REG && !multiply(&other, 1))
        return false;
    if (sum->loads || other.loads || (sum->index != TERM_NO_REG && other.index != TERM_NO_REG))
        return false;
    if (other.base != TERM_NO_REG)
        sum->base = other.base;
    if (other.index != TERM_NO_REG)
        sum->index = other.index;
    sum->scale += other.scale;
    sum->offset += other.offset;
    return true;
}

static bool combine(struct machine *machine, uint8_t operation)
{
    if (machine->depth < 2)
        return false;
    struct term right = machine->stack[--machine->depth];
    struct term *left = &machine->stack[machine->depth - 1];
    if (operation == DW_OP_plus)
        return add(left, right);
    if (!is_constant(&right))
        return false;
    if (operation == DW_OP_mul)
        return multiply(left, right.offset);
    if (operation == DW_OP_shl)
        return right.offset < 64 && multiply(left, 1ULL << right.offset);
    right.offset = -right.offset;
    return add(left, right);
}

static bool load(struct machine *machine)
{
    if (machine->depth == 0 || machine->stack[machine->depth - 1].loads == 2)
        return false;
    struct term *term = &machine->stack[machine->depth - 1];
    term->loads++;
    term->link = term->addend;
    term->addend = 0;
    return true;
}

static bool execute(struct machine *machine, uint8_t operation)
{
    struct cursor *code = &machine->code;
    switch (operation) {
    case DW_OP_lit0 ... DW_OP_lit31:
        return push(machine, TERM_NO_REG, operation - DW_OP_lit0);
    case DW_OP_const1u ... DW_OP_const8s: {
        /* They come in pairs, unsigned then signed, of 1, 2, 4 and 8 bytes. */
        unsigned order = operation - DW_OP_const1u, size = 1U << (order / 2);
        return push(machine, TERM_NO_REG,
                    order % 2 ? (uint64_t)cursor_int(code, size) : cursor_uint(code, size));
    }
    case DW_OP_constu:
    case DW_OP_consts:
        return push(machine, TERM_NO_REG, cursor_leb(code, operation == DW_OP_consts));
    case DW_OP_breg0 ... DW_OP_breg31:
        return push_register(machine, operation - DW_OP_breg0);
    case DW_OP_bregx:
        return push_register(machine, cursor_uleb(code));
    case DW_OP_plus_uconst:
        return push(machine, TERM_NO_REG, cursor_uleb(code)) && combine(machine, DW_OP_plus);
    case DW_OP_plus:
    case DW_OP_minus:
    case DW_OP_mul:
    case DW_OP_shl:
        return combine(machine, operation);
    case DW_OP_deref:
        return load(machine);
    case DW_OP_drop:
        return machine->depth > 0 && machine->depth--;
    default:
        return operation == DW_OP_nop;
    }
}

bool expression_reduce(struct span expression, bool starts_from_cfa, int reg_count,
                       struct term *result)
{
    struct machine machine = {.code = cursor_over(expression), .reg_count = reg_count};
    if (starts_from_cfa)
        push(&machine, TERM_CFA, 0);
    while (cursor_left(&machine.code))
        if (!execute(&machine, cursor_u8(&machine.code)))
            return false;
    if (machine.code.failed || machine.depth == 0)
        return false;
    *result = machine.stack[machine.depth - 1];
    return result->base != TERM_NO_REG;
}

bool expression_is_plt(struct span expression, int32_t *threshold)
{
    static const uint8_t head[] = {DW_OP_breg7, 8, DW_OP_breg16, 0, DW_OP_lit15, DW_OP_and};
    static const uint8_t tail[] = {DW_OP_ge, DW_OP_lit3, DW_OP_shl, DW_OP_plus};
    if (expression.size != sizeof(head) + 1 + sizeof(tail) ||
        memcmp(expression.bytes, head, sizeof(head)) != 0 ||
        memcmp(expression.bytes + sizeof(head) + 1, tail, sizeof(tail)) != 0)
        return false;
    *threshold = expression.bytes[sizeof(head)] - DW_OP_lit0;
    return *threshold >= 0 && *threshold < 16;
}
