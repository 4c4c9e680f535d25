#include "tests/oracle/judge.h"

#include <inttypes.h>

/* Above the oldest call are at most its caller's locals. */
#define STACK_MARGIN_BYTES 256
#define YOUNG_STACK_BYTES 4096

struct walk_result {
    enum stop_reason stop;
    uint32_t depth;
    uint64_t frames[MAX_USER_FRAMES];
};

struct finding {
    const char *verdict;
    uint64_t frame; /* the last that was right, or 0 */
};

struct appeal {
    struct finding finding;
    const struct call *top;
    struct walk_result walk;
};

static const char *const stop_labels[] = {
#define X(name, label, explanation, advice) label,
    STOP_REASONS(X)
#undef X
};

static GTree *counts; /* by finding */

static int compare_findings(const void *left_pointer, const void *right_pointer)
{
    const struct finding *left = left_pointer, *right = right_pointer;
    if (left->frame != right->frame)
        return left->frame < right->frame ? -1 : 1;
    return strcmp(left->verdict, right->verdict);
}

static void count(struct finding finding)
{
    if (!counts)
        counts = g_tree_new(compare_findings);
    uint64_t *total = g_tree_lookup(counts, &finding);
    if (!total) {
        total = g_new0(uint64_t, 1);
        g_tree_insert(counts, g_memdup2(&finding, sizeof(finding)), total);
    }
    ++*total;
}

static bool is_wrong(struct finding finding)
{
    return g_str_has_prefix(finding.verdict, "wrong");
}

/* Of the frames from @first on. */
static struct finding compare(const struct walk_result *walk, uint32_t first,
                              const struct call *truth)
{
    uint64_t last_right = 0;
    bool guessed = false;
    for (uint32_t i = first; i < walk->depth; i++, truth = truth->parent) {
        uint64_t frame = walk->frames[i] & ~FRAME_GUESSED;
        guessed |= frame != walk->frames[i];
        if (!truth || (frame != truth->frame && frame != truth->frame + truth->slack))
            return (struct finding){guessed ? "wrong-guessed" : "wrong", last_right};
        last_right = frame;
    }
    if (walk->stop != STOP_COMPLETE)
        return (struct finding){stop_labels[walk->stop], last_right};
    if (truth)
        return (struct finding){guessed ? "wrong-guessed" : "wrong", last_right};
    return (struct finding){guessed ? "right-guessed" : "right", 0};
}

static uint64_t stack_end(uint64_t sp, const struct call *top)
{
    uint64_t end = sp + YOUNG_STACK_BYTES;
    for (const struct call *call = top; call; call = call->parent)
        end = MAX(end, call->sp + STACK_MARGIN_BYTES);
    return end;
}

static void walk_into(struct walk_result *walk, const struct unwind_input *input)
{
    static struct unwinder *unwinder;
    if (!unwinder)
        unwinder = unwinder_new();
    do {
        walk->depth = 0;
        walk->stop = unwinder_walk(unwinder, input, walk->frames, &walk->depth);
    } while (walk->stop == STOP_NO_TABLE); /* space_infer() has been called */
}

void judge_instruction(struct judge *judge, struct space *space, const struct frame_regs *regs,
                       const struct call *top)
{
    static struct appeal quick;
    static struct walk_result full;
    uint64_t sp = regs->value[REG_SP];
    struct unwind_input input = {
        .regs = *regs,
        .stack = space_copy_stack(space, sp, stack_end(sp, top)),
        .find_code = space_find_code,
        .read_code = space_read_code,
        .met_unread = space_infer,
        .context = space,
    };
    walk_into(&quick.walk, &input);
    input.all_regs = true;
    walk_into(&full, &input);

    struct call leaf = {.parent = top, .frame = space_frame(space, regs->runtime_pc)};
    quick.top = top;
    quick.finding = compare(&quick.walk, 0, &leaf);
    if (memcmp(&quick.walk, &full, offsetof(struct walk_result, frames[full.depth])) != 0)
        quick.finding = (struct finding){"modes-differ", leaf.frame};
    if (!is_wrong(quick.finding)) {
        count(quick.finding);
        return;
    }
    if (!judge->appeals)
        judge->appeals = g_ptr_array_new_with_free_func(g_free);
    g_ptr_array_add(judge->appeals,
                    g_memdup2(&quick, offsetof(struct appeal, walk.frames[quick.walk.depth])));
}

/* The walk shows the leaf over @landing, or the old stack with @landing in place of its call. */
static bool shows_destination(const struct appeal *appeal, const struct call *landing)
{
    const struct walk_result *walk = &appeal->walk;
    const struct call *old = appeal->top;
    uint32_t kept = 1;
    for (; old && kept < walk->depth && (walk->frames[kept] & ~FRAME_GUESSED) == old->frame; kept++)
        old = old->parent;
    return !is_wrong(compare(walk, 1, landing)) ||
           (old && old->parent == landing->parent && !is_wrong(compare(walk, kept, landing)));
}

void judge_hear_appeals(struct judge *judge, uint64_t landing_frame, const struct call *top)
{
    struct call landing = {.parent = top, .frame = landing_frame, .slack = -1};
    for (unsigned i = 0; judge->appeals && i < judge->appeals->len; i++) {
        struct appeal *appeal = judge->appeals->pdata[i];
        if (shows_destination(appeal, &landing))
            appeal->finding.verdict = "in-flight";
    }
    judge_dismiss_appeals(judge);
}

void judge_dismiss_appeals(struct judge *judge)
{
    for (unsigned i = 0; judge->appeals && i < judge->appeals->len; i++)
        count(((const struct appeal *)judge->appeals->pdata[i])->finding);
    g_clear_pointer(&judge->appeals, g_ptr_array_unref);
}

static gboolean print_finding(void *key, void *value, void *out)
{
    const struct finding *finding = key;
    fprintf(out, "%s\t%" PRIu64, finding->verdict, *(const uint64_t *)value);
    if (finding->frame) {
        fputc('\t', out);
        frame_print(out, finding->frame);
    }
    fputc('\n', out);
    return false;
}

void judge_print(FILE *out)
{
    if (counts)
        g_tree_foreach(counts, print_finding, out);
}
