#include "tests/oracle/proxy.h"

#include "tests/oracle/machine.h"
#include "tests/oracle/mirror.h"

#include <elf.h>
#include <errno.h>
#include <setjmp.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/stat.h>
#include <sys/uio.h>

#define SLOT_COUNT (1 << 16)
#define SLOT_BYTES 32
#define LARGEST_PAGE_BYTES (64 << 10)

/* The thread's registers. Assembly code uses the name. */
__attribute__((used)) static struct user_regs_struct cpu;

/* Copies of instructions, each with a jump back. One lasts until another address needs its slot. */
static _Alignas(LARGEST_PAGE_BYTES) uint8_t slots[SLOT_COUNT][SLOT_BYTES];

/* Loads the thread's registers, jumps to @slot, and returns whether it left by leave_taken. */
bool enter_slot(const void *slot);
__attribute__((visibility("hidden"))) extern const char leave_slot[], leave_taken[];

/*
 * Each defines VECTOR_REGSET and `vectors`, its contents; adopt_thread(), for when the registers
 * have been read; and run_instruction(), which may fault.
 */
#ifdef UNSPOOL_ARCH_x86_64
#include "tests/oracle/proxy_x86_64.h"
#else
#include "tests/oracle/proxy_aarch64.h"
#endif

static struct space *thread_space;
static struct iovec general_set = {&cpu, sizeof(cpu)}, vector_set = {vectors, sizeof(vectors)};
static uint8_t first_vectors[sizeof(vectors)];
static sigjmp_buf refusal;
static volatile sig_atomic_t is_running;

static void on_fault(int number, siginfo_t *info, void *context G_GNUC_UNUSED)
{
    if (number == SIGSEGV && mirror_fill((uint64_t)info->si_addr))
        return;
    if (is_running)
        siglongjmp(refusal, 1);
    signal(number, SIG_DFL);
}

static void prepare(void)
{
    static char stack[256 << 10];
    static const int faults[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGTRAP};
    struct sigaction action = {.sa_sigaction = on_fault,
                               .sa_flags = SA_SIGINFO | SA_ONSTACK | SA_NODEFER};
    sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = sizeof(stack)}, NULL);
    for (size_t i = 0; i < G_N_ELEMENTS(faults); i++)
        sigaction(faults[i], &action, NULL);
    if (mprotect(slots, sizeof(slots), PROT_READ | PROT_WRITE | PROT_EXEC) != 0)
        g_error("cannot make code here; try --step");
}

static bool is_only_thread(pid_t tid)
{
    char path[32];
    struct stat folder;
    snprintf(path, sizeof(path), "/proc/%d/task", tid);
    return stat(path, &folder) == 0 && folder.st_nlink == 3;
}

bool proxy_begin(struct space *space)
{
    if (!thread_space)
        prepare();
    thread_space = space;
    if (!is_only_thread(space->tid) ||
        ptrace(PTRACE_GETREGSET, space->tid, NT_PRSTATUS, &general_set) != 0 ||
        ptrace(PTRACE_GETREGSET, space->tid, VECTOR_REGSET, &vector_set) != 0)
        return false;
    memcpy(first_vectors, vectors, vector_set.iov_len);
    return adopt_thread(space->tid) && mirror_open(space->tid, space_mappings(space));
}

bool proxy_run(struct frame_regs *regs)
{
    static struct user_regs_struct before;
    const struct mapping *mapping = mapping_at(thread_space->mappings, regs->runtime_pc);
    if (!mapping || !mapping->executable || !mapping->copyable ||
        mapping->end - regs->runtime_pc < MAX_INSTRUCTION_BYTES)
        return false;
    before = cpu;
    is_running = true;
    if (sigsetjmp(refusal, false) || !run_instruction()) {
        is_running = false;
        cpu = before;
        return false;
    }
    is_running = false;
    *regs = machine_regs(&cpu);
    return true;
}

void proxy_end(void)
{
    mirror_close();
    ptrace(PTRACE_SETREGSET, thread_space->tid, NT_PRSTATUS, &general_set);
    /* On arm64, this would cut short the SVE registers of code that is being stepped. */
    if (memcmp(first_vectors, vectors, vector_set.iov_len) != 0 &&
        ptrace(PTRACE_SETREGSET, thread_space->tid, VECTOR_REGSET, &vector_set) != 0 &&
        errno != ESRCH)
        g_error("cannot set the registers of thread %d", thread_space->tid);
}
