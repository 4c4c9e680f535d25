/* Rows from Go's function table. */
#include "tables/builder/sources.h"
#include "tables/go/pclntab.h"
#include "tables/go/rules.h"
#include "tables/inferred/frame_state.h"

/* The alignment of functions. A longer gap is not padding. */
#define MAX_PADDING_BYTES 64
/* Of one arm64 addition, unshifted. */
#define MAX_ADDEND 4095

struct go_source {
    struct row_set *rows;
    struct go_pclntab table;
    uint32_t curg_offset;
};

/* A script's milestones, found in one function. */
struct plan {
    const struct go_milestone *milestones;
    size_t count;
    uint64_t start_vaddrs[GO_MAX_MILESTONES];
};

static struct span code_of(const struct go_source *source, const struct go_function *function)
{
    return span_slice(image_bytes(source->rows->image, function->start_vaddr), 0,
                      function->end_vaddr - function->start_vaddr);
}

static bool script_is_for(const struct go_script *script, const char *name)
{
    for (size_t i = 0; i < G_N_ELEMENTS(script->names) && script->names[i]; i++)
        if (g_str_equal(script->names[i], name))
            return true;
    return false;
}

static bool find_milestones(const struct go_script *script, struct region code, struct plan *plan)
{
    size_t count = 0;
    for (size_t offset = 0; count < GO_MAX_MILESTONES; count++) {
        struct span instruction = script->milestones[count].instruction;
        if (instruction.size == 0)
            break;
        offset += span_find(span_from(code.span, offset), instruction) + instruction.size;
        if (offset > code.span.size)
            return false;
        plan->start_vaddrs[count] = code.elf_vaddr + offset;
    }
    plan->milestones = script->milestones;
    plan->count = count;
    return true;
}

/* Returns the form at the function's entry. A wrapper of the same name matches no milestones. */
static enum go_form make_plan(const struct go_source *source, const struct go_function *function,
                              struct plan *plan)
{
    if ((function->flags & GO_ASSEMBLY) || g_str_equal(function->name, "runtime.sigpanic")) {
        struct region code = {function->start_vaddr, code_of(source, function)};
        for (const struct go_script *script = source->rows->arch->go->scripts; script->names[0];
             script++)
            if (script_is_for(script, function->name) && find_milestones(script, code, plan))
                return script->first_form;
    }
    if (function->flags & GO_TOPFRAME)
        return GO_OUTERMOST;
    return function->flags & GO_SPWRITE ? GO_UNKNOWN : GO_BY_DEPTH;
}

static void add_row(struct go_source *source, uint64_t elf_vaddr, const struct go_position *at)
{
    struct unwind_rule rule = go_rule(at);
    rows_add(source->rows, elf_vaddr, &rule);
}

/* The frame pointer is saved by the instruction after the one that makes the frame, at the latest.
 */
static void enter_frame(struct go_source *source, const struct go_function *function,
                        uint64_t elf_vaddr, struct go_position *at)
{
    at->frame_depth = at->depth;
    at->has_usual_prologue = !(function->flags & GO_ASSEMBLY) || at->form == GO_INJECTED ||
                             at->arch->go->has_usual_prologue(code_of(source, function),
                                                              elf_vaddr - function->start_vaddr);
    add_row(source, elf_vaddr, at);
    at->has_saved_fp = true;
}

/* How far the arm64 instruction that ends at @end_vaddr raises the stack pointer. */
static int32_t popped_before(const struct go_source *source, uint64_t end_vaddr)
{
    const struct arch *arch = source->rows->arch;
    struct span code = image_bytes(source->rows->image, end_vaddr - source->table.pc_quantum);
    struct instruction instruction = code.size ? arch->decode(code) : (struct instruction){0};
    return MAX(sp_depth_before(arch, &instruction, 0), 0);
}

/* Go may pop a large arm64 frame by two additions, which its table takes for one. */
static void add_split_pop(struct go_source *source, uint64_t end_vaddr, struct go_position at)
{
    uint64_t last_vaddr = end_vaddr - source->table.pc_quantum;
    int32_t first = popped_before(source, last_vaddr), last = popped_before(source, end_vaddr);
    if (at.form != GO_BY_DEPTH || !first || !last || first + last != at.depth)
        return;
    at.form = GO_BY_LINK_REG;
    at.depth = last;
    add_row(source, last_vaddr, &at);
}

static void add_rows(struct go_source *source, const struct go_function *function)
{
    struct plan plan = {0};
    struct go_position at = {
        .arch = source->rows->arch,
        .curg_offset = source->curg_offset,
        .form = make_plan(source, function, &plan),
        /* It gives the thread another goroutine, which is not the one that called morestack. */
        .loses_g = g_str_equal(function->name, "runtime.execute"),
    };
    size_t next = 0;
    struct go_values depths = go_values_begin(&source->table, function, function->depth_table);
    while (go_values_next(&depths) && rows_count_raw(source->rows)) {
        at.depth = depths.value;
        uint64_t elf_vaddr = depths.start_vaddr;
        if (at.depth > 0 && !at.has_saved_fp) {
            enter_frame(source, function, elf_vaddr, &at);
            elf_vaddr += source->table.pc_quantum;
        }
        add_row(source, elf_vaddr, &at);
        for (; next < plan.count && plan.start_vaddrs[next] < depths.end_vaddr; next++) {
            at.form = plan.milestones[next].form;
            at.operand = plan.milestones[next].operand;
            at.form_depth = at.depth;
            add_row(source, MAX(elf_vaddr, plan.start_vaddrs[next]), &at);
        }
        if (at.depth > MAX_ADDEND && at.arch->has_link_register)
            add_split_pop(source, depths.end_vaddr, at);
    }
}

/* With its padding, which costs no row. 0 for a C function that Go's linker placed. */
static uint64_t size_of(const struct go_source *source, const struct go_function *function)
{
    struct go_values depths = go_values_begin(&source->table, function, function->depth_table);
    while (go_values_next(&depths)) {
    }
    uint64_t size = depths.end_vaddr - function->start_vaddr;
    uint64_t padding = function->end_vaddr - depths.end_vaddr;
    return size && padding < MAX_PADDING_BYTES ? size + padding : size;
}

static void add_function(struct go_source *source, struct go_function *function)
{
    struct region code = {function->start_vaddr, code_of(source, function)};
    function->end_vaddr = code.elf_vaddr + code.span.size;
    if ((function->flags & GO_ASSEMBLY) && g_str_has_prefix(function->name, "runtime.sigreturn")) {
        struct region call = find_sigreturn(source->rows->arch, code);
        if (call.span.size && call.elf_vaddr == code.elf_vaddr)
            return add_sigreturn(source->rows, code, true);
    }
    if (rows_begin_function(source->rows, function->start_vaddr, size_of(source, function)))
        add_rows(source, function);
}

static uint32_t find_curg_offset(const struct go_source *source)
{
    struct go_function function;
    for (uint32_t i = 0; i < source->table.function_count; i++)
        if (go_function_at(&source->table, i, &function) && (function.flags & GO_SPWRITE) &&
            g_str_equal(function.name, "runtime.systemstack"))
            return source->rows->arch->go->find_curg_offset(code_of(source, &function));
    return 0;
}

void source_go(struct row_set *rows)
{
    struct go_source source = {.rows = rows};
    if (!go_pclntab_find(rows->image, &source.table))
        return;
    source.curg_offset = find_curg_offset(&source);

    /* Only functions in order: then no table, however damaged, makes more rows than code bytes. */
    uint64_t done_vaddr = 0;
    for (uint32_t i = 0; i < source.table.function_count && !rows->excess; i++) {
        struct go_function function;
        if (!go_function_at(&source.table, i, &function) || function.start_vaddr < done_vaddr)
            continue;
        done_vaddr = function.end_vaddr;
        add_function(&source, &function);
    }
}
