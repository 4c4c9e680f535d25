#include "tables/describe.h"

#include "tables/arch.h"

static void describe_cfa(GString *text, const struct unwind_rule *rule, const struct arch *arch)
{
    int loads = rule->kind == RULE_LINKED ? 2 : rule->kind == RULE_DEREF;
    g_string_append_printf(text, "cfa=%.*s%s%+d", loads, "[[", arch->reg_names[rule->cfa_reg],
                           rule->cfa_offset);
    if (rule->index_scale)
        g_string_append_printf(text, "+%s*%u", arch->reg_names[rule->index_reg], rule->index_scale);
    if (loads == 2)
        g_string_append_printf(text, "]%+d", 8 * rule->link_words);
    if (loads)
        g_string_append_printf(text, "]%+d", rule->cfa_addend);
    if (rule->kind == RULE_PLT)
        g_string_append_printf(text, "+(pc%%16>=%d?8:0)", rule->cfa_addend);
}

static void describe_place(GString *text, place where, const struct arch *arch)
{
    int operand = (int)place_operand(where);
    enum place_kind kind = place_kind(where);
    if (kind == PLACE_LOST)
        g_string_append(text, "lost");
    else if (kind == PLACE_IN_REG)
        g_string_append(text, arch->reg_names[operand]);
    else if (kind == PLACE_IS_CFA)
        g_string_append_printf(text, "cfa%+d", 8 * operand);
    else if (kind == PLACE_AT_CFA)
        g_string_append_printf(text, "[cfa%+d]", 8 * operand);
    else
        g_string_append_printf(
            text, "[%s%+d]",
            arch->reg_names[arch->slot_regs[kind == PLACE_AT_SP ? SLOT_SP : SLOT_FP]], 8 * operand);
}

static void describe_places(GString *text, const struct unwind_rule *rule, const struct arch *arch)
{
    for (unsigned slot = 0; slot < arch->slot_count; slot++) {
        if (place_kind(rule->places[slot]) == PLACE_SAME)
            continue;
        g_string_append_printf(
            text, " %s=", slot == SLOT_RA ? "ra" : arch->reg_names[arch->slot_regs[slot]]);
        describe_place(text, rule->places[slot], arch);
    }
}

void rule_describe(GString *text, const struct unwind_rule *rule, uint16_t machine)
{
    static const char *const words[RULE_KIND_COUNT] = {
        [RULE_NONE] = "none",
        [RULE_UNSUPPORTED] = "unsupported",
        [RULE_OUTERMOST] = "outermost",
        [RULE_UNREAD] = "unread",
        [RULE_SIGNAL] = "signal",
        [RULE_GO_SYSTEM] = "go-system-stack",
        [RULE_GO_GROWING] = "go-growing-stack",
        [RULE_GO_IN_C] = "go-in-c",
    };
    const struct arch *arch = arch_find(machine, 8);
    if (words[rule->kind]) {
        g_string_append(text, words[rule->kind]);
    } else {
        describe_cfa(text, rule, arch);
        describe_places(text, rule, arch);
    }
    if (rule->kind == RULE_GO_INJECTED)
        g_string_append(text, " go-injected");
    if (rule->flags & RULE_GUESSED)
        g_string_append(text, " guessed");
    if (rule->flags & RULE_SWITCHES)
        g_string_append(text, " switches");
    if (rule->flags & RULE_CLONES)
        g_string_append(text, " clones");
    if (rule->flags & RULE_OVERWRITTEN)
        g_string_append(text, " overwritten");
}
