/*
 * Loads the BPF programs of every mode, and prints for each what the verifier limits: the
 * instructions that it checked, the deepest chain of calls, and the largest stack of any chain.
 */
#include "sampler/events.h"

#include <bpf/bpf.h>
#include <err.h>
#include <sampler.skel.h>

/* Linux 6.1 rounds each function's stack up to this. */
#define STACK_UNIT_BYTES 32

struct need {
    int calls, stack_bytes;
};

struct code {
    const struct bpf_insn *instructions;
    int count;
};

/* The function that instruction @at calls or passes as a callback, or 0. */
static int callee_at(struct code code, int at)
{
    const struct bpf_insn *it = &code.instructions[at];
    bool calls = (it->code == (BPF_JMP | BPF_CALL) && it->src_reg == BPF_PSEUDO_CALL) ||
                 (it->code == (BPF_LD | BPF_IMM | BPF_DW) && it->src_reg == BPF_PSEUDO_FUNC);
    return calls ? at + 1 + it->imm : 0;
}

static int function_end(struct code code, int start)
{
    int end = code.count;
    for (int at = 0; at < code.count; at++)
        if (callee_at(code, at) > start)
            end = MIN(end, callee_at(code, at));
    return end;
}

/* How far below the frame pointer an instruction reaches, or points. */
static int stack_reach(const struct bpf_insn *it)
{
    if (it->code == (BPF_ALU64 | BPF_MOV | BPF_X) && it->src_reg == BPF_REG_10)
        return it[1].code == (BPF_ALU64 | BPF_ADD) ? -it[1].imm : 0;
    return it->dst_reg == BPF_REG_10 ? -it->off : 0;
}

/* A timer's callback runs later, on a stack of its own. */
static bool sets_timer(struct code code, int at)
{
    if (code.instructions[at].code == (BPF_JMP | BPF_CALL))
        return false;
    while (code.instructions[at].code != (BPF_JMP | BPF_CALL))
        at++;
    return code.instructions[at].imm == BPF_FUNC_timer_set_callback;
}

static struct need larger(struct need a, struct need b)
{
    return (struct need){MAX(a.calls, b.calls), MAX(a.stack_bytes, b.stack_bytes)};
}

/* NOLINTNEXTLINE(misc-no-recursion): BPF has no cycles of calls */
static struct need need_of(struct code code, int start)
{
    struct need below = {0}, apart = {0};
    int own_bytes = 1;
    for (int at = start, end = function_end(code, start); at < end; at++) {
        own_bytes = MAX(own_bytes, stack_reach(&code.instructions[at]));
        if (callee_at(code, at)) {
            struct need *which = sets_timer(code, at) ? &apart : &below;
            *which = larger(*which, need_of(code, callee_at(code, at)));
        }
    }
    own_bytes = (own_bytes + STACK_UNIT_BYTES - 1) / STACK_UNIT_BYTES * STACK_UNIT_BYTES;
    return larger(apart, (struct need){below.calls + 1, below.stack_bytes + own_bytes});
}

static void describe(struct bpf_program *program, GHashTable *described)
{
    struct bpf_prog_info info = {0};
    uint32_t size = sizeof(info);
    const char *name = bpf_program__name(program);
    if (!bpf_program__autoload(program) || !g_hash_table_add(described, g_strdup(name)))
        return;
    if (bpf_obj_get_info_by_fd(bpf_program__fd(program), &info, &size) != 0)
        err(1, "%s", name);
    struct code code = {bpf_program__insns(program), (int)bpf_program__insn_cnt(program)};
    struct need need = need_of(code, 0);
    printf("%-22s %12u %5d %5d\n", name, info.verified_insns, need.calls, need.stack_bytes);
}

int main(void)
{
    static const struct {
        enum sampler_mode mode;
        enum sampler_scope scope;
        enum trigger trigger;
    } loads[] = {
        {SAMPLE_WALL, SCOPE_CGROUP, TRIGGER_PERIOD},
        {SAMPLE_EVENT, SCOPE_COMMAND, TRIGGER_EACH_EVENT},
        {SAMPLE_EVENT, SCOPE_COMMAND, TRIGGER_TRACEPOINT},
        {SAMPLE_PROBES, SCOPE_CGROUP, TRIGGER_PROBE},
        {SAMPLE_PROBES, SCOPE_COMMAND, TRIGGER_PROBE},
        {SAMPLE_HEAP, SCOPE_COMMAND, TRIGGER_ALLOCATOR},
    };
    g_autoptr(GHashTable) described = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    printf("%-22s %12s %5s %5s\n", "program", "instructions", "calls", "stack");
    for (size_t i = 0; i < G_N_ELEMENTS(loads); i++) {
        struct sampler_options options = {.mode = loads[i].mode,
                                          .scope = loads[i].scope,
                                          .frequency_hz = 99,
                                          .event = "",
                                          .titles = true,
                                          .context = true,
                                          .wakers = modes[loads[i].mode].times_waits,
                                          .timeline = true};
        struct limits limits;
        g_autoptr(GError) error = NULL;
        autoptr(program) program =
            limits_compute(&options, resources_now(), &limits, &error)
                ? program_load(&options, &limits, loads[i].trigger, true, &error)
                : NULL;
        if (!program)
            errx(1, "%s", error->message);
        struct bpf_program *each;
        bpf_object__for_each_program(each, program->skeleton->obj)
        {
            describe(each, described);
        }
    }
    return 0;
}
