/*
 * oracle [--step] [--limit INSTRUCTIONS] [--print-at FILE_OFFSET] RESULTS COMMAND...
 *
 * Follows a command, with its threads and children, and judges the walker at every instruction.
 * RESULTS gets judge_print()'s lines; a line "stepped" with the number of ptrace steps; and,
 * whenever the command's own file runs the instruction at FILE_OFFSET, a line "stack" with the true
 * frames. Without --step, most instructions of a process with one thread are run by proxy.h.
 */
#include "tests/oracle/judge.h"
#include "tests/oracle/machine.h"
#include "tests/oracle/proxy.h"

#include <elf.h>
#include <err.h>
#include <sched.h>
#include <sys/personality.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>

/* Every signal frame is larger. */
#define MIN_SIGNAL_FRAME_BYTES 512
/* After so many instructions by proxy, signals and other processes have their turn. */
#define MAX_STRETCH 20000

struct thread {
    struct space space;
    struct judge judge;
    const struct call *top;
    /* The instruction that is being stepped. */
    struct frame_regs regs;
    uint64_t code; /* its first bytes */
    enum transfer transfer;
    bool signalled;
    /* A new thread starts once it has stopped and its parent has reported it, in either order. */
    bool stopped, reported, started;
};

static GHashTable *threads; /* by TID */
static FILE *results;
static gint64 instructions_left = G_MAXINT64;
static gint64 print_offset;
static char *program_path;
static gboolean only_steps;
static size_t step_count;

static struct thread *find_thread(pid_t tid)
{
    struct thread *thread = g_hash_table_lookup(threads, GINT_TO_POINTER(tid));
    if (!thread) {
        thread = g_new0(struct thread, 1);
        thread->space.tid = tid;
        g_hash_table_insert(threads, GINT_TO_POINTER(tid), thread);
    }
    return thread;
}

static void free_thread(void *pointer)
{
    struct thread *thread = pointer;
    judge_dismiss_appeals(&thread->judge);
    space_clear(&thread->space);
    g_free(thread);
}

/* False if the thread was killed meanwhile. */
static bool read_regs(const struct thread *thread, struct frame_regs *regs)
{
    struct user_regs_struct saved;
    struct iovec buffer = {&saved, sizeof(saved)};
    if (ptrace(PTRACE_GETREGSET, thread->space.tid, NT_PRSTATUS, &buffer) != 0)
        return false;
    *regs = machine_regs(&saved);
    return true;
}

static void resume(const struct thread *thread, int signal)
{
    step_count++;
    ptrace(PTRACE_SINGLESTEP, thread->space.tid, 0, (long)signal);
}

static void print_stack(uint64_t leaf, const struct call *top)
{
    fputs("stack\t", results);
    frame_print(results, leaf);
    for (const struct call *call = top; call; call = call->parent) {
        fputc('\t', results);
        frame_print(results, call->frame);
    }
    fputc('\n', results);
}

/* Judges the instruction that the thread has come to. */
static void visit(struct thread *thread, const struct frame_regs *regs)
{
    /* A repeated string instruction stops once for each element. */
    bool is_new = regs->runtime_pc != thread->regs.runtime_pc;
    thread->regs = *regs;
    if (!is_new)
        return;
    uint64_t leaf = space_frame(&thread->space, regs->runtime_pc);
    if (print_offset && frame_file_offset(leaf) == print_offset &&
        g_strcmp0(frame_path(leaf), program_path) == 0)
        print_stack(leaf, thread->top);
    judge_instruction(&thread->judge, &thread->space, regs, thread->top);
    instructions_left--;
    thread->code = 0;
    space_read_code(regs->runtime_pc, &thread->code, &thread->space);
    thread->transfer = machine_transfer(thread->code);
}

static void follow_system_call(struct thread *thread)
{
    uint64_t number = thread->regs.value[SYSTEM_CALL_REG];
    if (number == SYS_rt_sigreturn)
        thread->top = thread->top->parent;
    if (number == SYS_mmap || number == SYS_mprotect || number == SYS_munmap ||
        number == SYS_mremap || number == SYS_brk)
        spaces_invalidate();
}

/* Brings the true stack up to date with the instruction that led to @regs. */
static void follow(struct thread *thread, const struct frame_regs *regs)
{
    struct space *space = &thread->space;
    uint64_t sp = regs->value[REG_SP], sp_before = thread->regs.value[REG_SP];
    bool left = false;
    if (thread->signalled && sp_before - sp >= MIN_SIGNAL_FRAME_BYTES && sp_before - sp < -16ULL &&
        regs->runtime_pc - thread->regs.runtime_pc > 15)
        thread->top = shadow_signal(thread->top, space, &thread->regs, regs);
    else if (thread->transfer == TRANSFER_CALL)
        thread->top = shadow_call(thread->top, space, shadow_return_pc(space, regs), sp_before);
    else if (thread->transfer == TRANSFER_INDIRECT)
        thread->top = shadow_land(thread->top, space, regs, &left);
    else if (thread->transfer == TRANSFER_SYSTEM_CALL)
        follow_system_call(thread);

    thread->signalled = false;
    if (left)
        judge_hear_appeals(&thread->judge, space_frame(space, regs->runtime_pc), thread->top);
    else if (thread->transfer == TRANSFER_CALL || thread->transfer == TRANSFER_INDIRECT)
        judge_dismiss_appeals(&thread->judge);
}

static void run_stretch(struct thread *thread)
{
    struct frame_regs regs = thread->regs;
    /* Just after a system call, the kernel may yet restart it, or deliver the signal that it sent.
     */
    if (thread->transfer == TRANSFER_SYSTEM_CALL ||
        shadow_follows_system_call(&thread->space, regs.runtime_pc) || !proxy_begin(&thread->space))
        return;
    for (int i = 0; i < MAX_STRETCH && instructions_left > 0 && proxy_run(&regs); i++) {
        follow(thread, &regs);
        visit(thread, &regs);
    }
    proxy_end();
}

/* Goes on from @regs, as far as an instruction that the thread must run itself. */
static void step(struct thread *thread, struct frame_regs *regs)
{
    do {
        visit(thread, regs);
        if (!only_steps)
            run_stretch(thread);
    } while (machine_emulate(thread->space.tid, thread->code) && read_regs(thread, regs));
    resume(thread, 0);
}

/* A child that has a stack of its own has no frames yet. */
static void try_start(struct thread *thread)
{
    struct frame_regs regs;
    if (!thread->stopped || !thread->reported || !read_regs(thread, &regs))
        return;
    if (regs.value[REG_SP] != thread->regs.value[REG_SP])
        thread->top = NULL;
    thread->started = true;
    step(thread, &regs);
}

static void on_event(struct thread *thread, int event)
{
    unsigned long message = 0;
    ptrace(PTRACE_GETEVENTMSG, thread->space.tid, 0, &message);
    if (event == PTRACE_EVENT_EXEC) {
        thread->top = NULL;
        thread->transfer = TRANSFER_NONE;
        spaces_invalidate();
    } else {
        struct thread *child = find_thread((pid_t)message);
        child->top = thread->top;
        child->regs = thread->regs;
        child->reported = true;
        try_start(child);
    }
    resume(thread, 0);
}

static void on_stop(struct thread *thread, int status)
{
    struct frame_regs regs;
    if (!thread->started) {
        thread->stopped = true;
        try_start(thread);
    } else if (status >> 16) {
        on_event(thread, status >> 16);
    } else if (WSTOPSIG(status) != SIGTRAP) {
        thread->signalled = true;
        resume(thread, WSTOPSIG(status));
    } else if (read_regs(thread, &regs)) {
        follow(thread, &regs);
        step(thread, &regs);
    }
}

/* Returns with the command stopped at its first instruction. */
static pid_t launch(char **command)
{
    /* Tracer and subject take turns, which is much quicker on one CPU. */
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    sched_setaffinity(0, sizeof(one), &one);

    pid_t pid = fork();
    if (pid == 0) {
        /* Its addresses must differ from ours. They are also the same in every run. */
        personality(ADDR_NO_RANDOMIZE | ADDR_COMPAT_LAYOUT);
        ptrace(PTRACE_TRACEME, 0, 0, 0);
        execvp(command[0], command);
        err(1, "%s", command[0]);
    }
    long options = PTRACE_O_EXITKILL | PTRACE_O_TRACECLONE | PTRACE_O_TRACEFORK |
                   PTRACE_O_TRACEVFORK | PTRACE_O_TRACEEXEC;
    if (waitpid(pid, NULL, 0) != pid || ptrace(PTRACE_SETOPTIONS, pid, 0, options) != 0)
        err(1, "cannot trace %s", command[0]);
    g_autofree char *link = g_strdup_printf("/proc/%d/exe", pid);
    program_path = g_file_read_link(link, NULL);
    return pid;
}

/* The command's exit status, or 0 if it reached the limit. */
static int trace(pid_t pid)
{
    int exit_status = 0, status;
    threads = g_hash_table_new_full(NULL, NULL, NULL, free_thread);
    find_thread(pid)->reported = true;
    on_stop(find_thread(pid), 0);
    for (pid_t tid; instructions_left > 0 && (tid = waitpid(-1, &status, __WALL)) > 0;) {
        if (WIFSTOPPED(status)) {
            on_stop(find_thread(tid), status);
            continue;
        }
        g_hash_table_remove(threads, GINT_TO_POINTER(tid));
        if (tid == pid)
            exit_status = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
    }
    g_hash_table_unref(threads);
    return exit_status;
}

int main(int argc, char **argv)
{
    const GOptionEntry entries[] = {
        {"step", 0, 0, G_OPTION_ARG_NONE, &only_steps, "Step every instruction with ptrace", NULL},
        {"limit", 0, 0, G_OPTION_ARG_INT64, &instructions_left, "Stop after this many", "N"},
        {"print-at", 0, 0, G_OPTION_ARG_INT64, &print_offset, "Print stacks here", "FILE_OFFSET"},
        {0},
    };
    g_autoptr(GOptionContext) context = g_option_context_new("RESULTS COMMAND...");
    g_option_context_add_main_entries(context, entries, NULL);
    g_option_context_set_strict_posix(context, true);
    if (!g_option_context_parse(context, &argc, &argv, NULL) || argc < 3)
        errx(2, "%s", g_option_context_get_help(context, true, NULL));
    results = fopen(argv[1], "we");
    if (!results)
        err(1, "%s", argv[1]);

    int status = trace(launch(argv + 2));
    judge_print(results);
    fprintf(results, "stepped\t%zu\n", step_count);
    return fclose(results) == 0 ? status : 1;
}
