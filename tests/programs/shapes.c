/* shapes SECONDS [CASE...]: spins for SECONDS in each unusual kind of frame, or in those named. */
#include "spin.h"

#include <dlfcn.h>
#include <link.h>
#include <setjmp.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <ucontext.h>
#include <unistd.h>

#define USE(value) __asm__ volatile("" : : "r"(value) : "memory")
#define LARGEST_PAGE_BYTES (64 << 10)

static double seconds;
static sigjmp_buf escape;
static char side_stack[256 << 10];

#define FOR_SECONDS                                                                \
    for (double end = thread_cpu_seconds() + seconds; thread_cpu_seconds() < end;) \
        for (int i = 0; i < 20000; i++)

FRAME __attribute__((noreturn)) static void never_returns(void)
{
    spin(seconds);
    siglongjmp(escape, 1);
}

FRAME static void ends_in_call(void)
{
    never_returns();
}

FRAME static void handler(int signal __attribute__((unused)))
{
    never_returns();
}

/* With nothing before the store, not even a landing pad. */
void faults_at_once(int *null);
#ifdef __x86_64__
#define STORE "movl %edi, (%rdi)"
#else
#define STORE "str wzr, [x0]"
#endif
__asm__(".text; .p2align 4; .type faults_at_once, %function\n"
        "faults_at_once: .cfi_startproc\n" STORE "\n ret; .cfi_endproc\n"
        ".size faults_at_once, . - faults_at_once");

FRAME static void signal_here(void)
{
    sigaction(SIGSEGV, &(struct sigaction){.sa_handler = handler}, NULL);
    faults_at_once(NULL);
}

FRAME static void signal_aside(void)
{
    sigaltstack(&(stack_t){.ss_sp = side_stack, .ss_size = sizeof(side_stack)}, NULL);
    sigaction(SIGSEGV, &(struct sigaction){.sa_handler = handler, .sa_flags = SA_ONSTACK}, NULL);
    faults_at_once(NULL);
}

FRAME static void bare_leaf(void)
{
    for (int i = 0; i < 200; i++)
        __asm__ volatile("");
}

FRAME static void calls_leaf(void)
{
    FOR_SECONDS bare_leaf();
}

FRAME static void calls_vdso(void)
{
    struct timespec now;
    FOR_SECONDS clock_getres(CLOCK_MONOTONIC, &now);
}

/* Far from the linker's slots, which cannot be read while it is needed. */
static struct {
    char distance[4 * LARGEST_PAGE_BYTES];
    int (*mprotect)(void *, size_t, int);
    void *start;
    size_t size;
} slots;

FRAME static void unprotect(int signal __attribute__((unused)))
{
    slots.mprotect(slots.start, slots.size, PROT_READ | PROT_WRITE);
    spin(seconds);
}

/* A sample seldom lands on a PLT's one jump, but a fault can hold the thread there. */
FRAME static void faults_in_plt(void)
{
    extern ElfW(Dyn) _DYNAMIC[] __attribute__((weak)); /* NOLINT: the linker's name */
    const ElfW(Dyn) *entry = _DYNAMIC;
    while (entry->d_tag != DT_PLTGOT)
        entry++;
    uintptr_t page = (uintptr_t)getpagesize();
    slots.mprotect = dlsym(RTLD_DEFAULT, "mprotect");
    slots.start = (void *)(entry->d_un.d_ptr & -page);
    slots.size = 2 * page;
    sigaction(SIGSEGV, &(struct sigaction){.sa_handler = unprotect}, NULL);
    slots.mprotect(slots.start, slots.size, PROT_NONE);
    USE(getppid());
}

FRAME static void realigned(int count)
{
    _Alignas(64) char aligned[64];
    char varying[count];
    USE(aligned);
    USE(varying);
    spin(seconds);
}

FRAME static void wide(void)
{
    char bytes[300000];
    USE(bytes);
    realigned(getpid() % 100 + 1);
}

FRAME static void fiber_main(void)
{
    spin(seconds);
}

FRAME static void fiber(void)
{
    ucontext_t scheduler, context;
    getcontext(&context);
    context.uc_stack = (stack_t){.ss_sp = side_stack, .ss_size = sizeof(side_stack)};
    context.uc_link = &scheduler;
    makecontext(&context, fiber_main, 0);
    swapcontext(&scheduler, &context);
}

FRAME static void descend(int depth)
{
    if (depth > 0)
        descend(depth - 1);
    else
        spin(seconds);
}

FRAME static void deep(void)
{
    descend(1500);
}

/* Drops the page that holds its caller's return address, and so cannot return. */
FRAME static void forgetful(char *above)
{
    char bytes[2 * LARGEST_PAGE_BYTES];
    USE(bytes);
    madvise((void *)((uintptr_t)above & -(uintptr_t)getpagesize()), getpagesize(), MADV_DONTNEED);
    spin(seconds);
    _exit(0);
}

FRAME static void absent_page(void)
{
    char bytes[2 * LARGEST_PAGE_BYTES];
    USE(bytes);
    forgetful(bytes);
}

static int move_text(struct dl_phdr_info *program, size_t size __attribute__((unused)),
                     void *unused __attribute__((unused)))
{
    uintptr_t page = (uintptr_t)getpagesize();
    for (const ElfW(Phdr) *header = program->dlpi_phdr;
         header < program->dlpi_phdr + program->dlpi_phnum; header++) {
        if (header->p_type != PT_LOAD || !(header->p_flags & PF_X))
            continue;
        char *start = (char *)((program->dlpi_addr + header->p_vaddr) & -page);
        size_t bytes =
            (size_t)((char *)program->dlpi_addr + header->p_vaddr + header->p_memsz - start);
        char *copy = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        madvise(copy, bytes, MADV_HUGEPAGE);
        memcpy(copy, start, bytes);
        mprotect(copy, bytes, PROT_READ | PROT_EXEC);
        if (mremap(copy, bytes, bytes, MREMAP_MAYMOVE | MREMAP_FIXED, start) != start)
            abort();
    }
    return 1;
}

FRAME static void moved_text(void)
{
    dl_iterate_phdr(move_text, NULL);
    spin(seconds);
}

/* One layout puts this section in a segment of its own. */
FRAME __attribute__((section("far_text"))) static void far_away(void)
{
    spin(seconds);
}

#define CASE(function)      \
    {                       \
        #function, function \
    }
static const struct {
    const char *name;
    void (*run)(void);
} cases[] = {
    CASE(ends_in_call), CASE(signal_here),   CASE(signal_aside), CASE(calls_leaf),
    CASE(calls_vdso),   CASE(faults_in_plt), CASE(wide),         CASE(fiber),
    CASE(deep),         CASE(far_away),      CASE(moved_text),   CASE(absent_page),
};

FRAME int main(int argc, char **argv)
{
    seconds = seconds_argument(argc, argv);
    for (volatile size_t i = 0; i < sizeof(cases) / sizeof(*cases); i++) {
        volatile int wanted = argc <= 2;
        for (volatile int word = 2; word < argc; word++)
            wanted |= strcmp(argv[word], cases[i].name) == 0;
        if (wanted && !sigsetjmp(escape, 1))
            cases[i].run();
    }
    return 0;
}
