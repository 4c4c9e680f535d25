/* Places where CFI is right for one thread of control, and wrong for the one that is running. */
#include "tables/builder/sources.h"

/* From the start of the clone system call to the child's own code. */
#define MAX_CLONE_WINDOW_BYTES LEAD_BYTES
#define MAX_THROWER_BYTES 4096
/* From the call that installs a context to the debugger's hook. */
#define MAX_INSTALL_GAP_BYTES 32
#define MAX_JUMPS_FOLLOWED 4

static struct instruction decode_at(const struct row_set *rows, uint64_t elf_vaddr)
{
    struct span code = image_bytes(rows->image, elf_vaddr);
    return code.size ? rows->arch->decode(code)
                     : (struct instruction){.size = 1, .flow = FLOW_TRAP};
}

/* Does @code, which follows a system call, only choose between returning and what is after it? */
static bool parts_ways(const struct arch *arch, struct span code)
{
    bool leads_on = false;
    for (size_t offset = 0; offset < code.size;) {
        struct instruction next = arch->decode(span_from(code, offset));
        if (next.flow == FLOW_CALL || next.effect_count || next.clobbers)
            return false;
        leads_on |= next.flow == FLOW_BRANCH &&
                    (offset + next.distance == code.size || offset + next.size == code.size);
        offset += next.size;
    }
    return leads_on;
}

/* Parent and child share a few instructions after clone(), on different stacks. */
static void mark_clone(struct row_set *rows, uint64_t child_vaddr)
{
    struct span before = span_slice(image_bytes(rows->image, child_vaddr - MAX_CLONE_WINDOW_BYTES),
                                    0, MAX_CLONE_WINDOW_BYTES);
    struct span call = rows->arch->system_call_code;
    struct span window = span_from(before, span_find(before, call) + call.size);
    if (parts_ways(rows->arch, window))
        rows_add_flag(rows, child_vaddr - window.size, child_vaddr, RULE_CLONES);
}

static bool is_empty_function(const struct row_set *rows, uint64_t elf_vaddr)
{
    struct instruction next = decode_at(rows, elf_vaddr);
    for (int i = 0; i < 3 && next.flow <= FLOW_PADDING && !next.effect_count && !next.clobbers; i++)
        next = decode_at(rows, elf_vaddr += next.size);
    return next.flow == FLOW_RETURN;
}

static void mark_way_out(struct row_set *rows, struct region function, uint64_t start_vaddr)
{
    for (int jumps = 0; jumps <= MAX_JUMPS_FOLLOWED; jumps++) {
        uint64_t end_vaddr = start_vaddr;
        struct instruction last = {0};
        while (instruction_goes_on(&last) && end_vaddr - function.elf_vaddr < function.span.size) {
            last = decode_at(rows, end_vaddr);
            end_vaddr += last.size;
        }
        rows_add_flag(rows, start_vaddr, end_vaddr, RULE_OVERWRITTEN);
        if (last.flow != FLOW_JUMP || !last.is_direct)
            return;
        start_vaddr = end_vaddr - last.size + last.distance;
    }
}

/*
 * GCC's unwinder enters a handler by overwriting its own saved registers with the handler's, and
 * then returning. Right after the call that does so, it calls an empty function, for debuggers.
 */
static void mark_throw(struct row_set *rows, struct region function)
{
    uint64_t call_vaddr = 0;
    for (size_t offset = 0; offset < MIN(function.span.size, MAX_THROWER_BYTES);) {
        uint64_t elf_vaddr = function.elf_vaddr + offset;
        struct instruction next = decode_at(rows, elf_vaddr);
        offset += next.size;
        if (next.flow != FLOW_CALL || !next.is_direct)
            continue;
        if (elf_vaddr - call_vaddr <= MAX_INSTALL_GAP_BYTES &&
            is_empty_function(rows, elf_vaddr + next.distance)) {
            mark_way_out(rows, function, call_vaddr);
            return;
        }
        call_vaddr = elf_vaddr;
    }
}

static bool loads_frame_pointer(const struct arch *arch, const struct instruction *instruction)
{
    unsigned fp = arch->slot_regs[SLOT_FP];
    bool loads = instruction->clobbers >> fp & 1;
    for (const struct effect *effect = instruction->effects;
         effect < instruction->effects + instruction->effect_count; effect++)
        loads |= effect->reg == fp && effect->kind != EFFECT_STORE &&
                 effect->base != arch->slot_regs[SLOT_SP];
    return loads;
}

uint64_t find_builtin_longjmp(const struct row_set *rows, uint64_t start_vaddr, uint64_t size)
{
    uint64_t elf_vaddr = start_vaddr, loaded_vaddr = 0;
    struct instruction last = {0};
    while (elf_vaddr - start_vaddr < size) {
        if (!instruction_goes_on(&last))
            loaded_vaddr = 0;
        last = decode_at(rows, elf_vaddr);
        elf_vaddr += last.size;
        if (loads_frame_pointer(rows->arch, &last))
            loaded_vaddr = elf_vaddr;
        if (loaded_vaddr && last.flow == FLOW_JUMP && !last.is_direct)
            return loaded_vaddr;
    }
    return 0;
}

/* From @start_vaddr to the end of the jump. */
static void mark_jump(struct row_set *rows, uint64_t start_vaddr)
{
    uint64_t end_vaddr = start_vaddr;
    for (struct instruction last = {0}; instruction_goes_on(&last); end_vaddr += last.size)
        last = decode_at(rows, end_vaddr);
    rows_add_flag(rows, start_vaddr, end_vaddr, RULE_OVERWRITTEN);
}

/* The first instruction is a landing pad, and only the row after it tells of the push. */
static bool is_entered_after_push(const struct row_set *rows, uint64_t start_vaddr)
{
    return rows->arch->has_link_register &&
           rule_saves_above_cfa(rows_rule_at(rows, start_vaddr + LANDING_PAD_BYTES),
                                rows->arch->slot_regs[SLOT_SP]);
}

void mark_hazards(struct row_set *rows)
{
    for (unsigned i = 0; i < rows->watched->len; i++) {
        struct region function = g_array_index(rows->watched, struct region, i);
        uint64_t jump_vaddr;
        if (rows_rule_at(rows, function.elf_vaddr)->kind == RULE_OUTERMOST)
            mark_clone(rows, function.elf_vaddr);
        else if (is_entered_after_push(rows, function.elf_vaddr))
            rows_add_flag(rows, function.elf_vaddr, function.elf_vaddr + LANDING_PAD_BYTES,
                          RULE_OVERWRITTEN);
        else if (function.span.size <= MAX_JUMPER_BYTES &&
                 (jump_vaddr = find_builtin_longjmp(rows, function.elf_vaddr, function.span.size)))
            mark_jump(rows, jump_vaddr);
        else
            mark_throw(rows, function);
    }
}
