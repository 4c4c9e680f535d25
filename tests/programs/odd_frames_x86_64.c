/*
 * odd_frames SECONDS: spins under hand-written and generated frames. Its own functions keep frame
 * pointers, so following one through a frame that has none would pass over a caller unnoticed.
 */
/* flags: -fno-omit-frame-pointer */
#include "spin.h"

#include <string.h>
#include <sys/mman.h>

typedef void (*caller)(void (*callee)(void));

#define FUNCTION(name, body)         \
    void name(void (*callee)(void)); \
    __asm__(".text; .type " #name ", @function\n" #name ":" body "\n.size " #name ", . - " #name)

FUNCTION(cfa_in_register,
         ".cfi_startproc; push %r12; .cfi_def_cfa_offset 16; .cfi_offset r12, -16\n"
         "mov %rsp, %r12; .cfi_def_cfa_register r12; and $-256, %rsp; call *%rdi\n"
         "mov %r12, %rsp; pop %r12; .cfi_def_cfa rsp, 8; ret; .cfi_endproc");
/* The escape is: cfa = *(rsp + 8) + 8. */
FUNCTION(cfa_in_memory, ".cfi_startproc; mov %rsp, %rax; sub $16, %rsp; and $-256, %rsp\n"
                        "mov %rax, 8(%rsp); .cfi_escape 0x0f, 5, 0x77, 8, 0x06, 0x23, 8\n"
                        "call *%rdi; mov 8(%rsp), %rsp; .cfi_def_cfa rsp, 8; ret; .cfi_endproc");
/* It holds a copy of its callee's address where a careless guess would look. */
FUNCTION(no_cfi, "push %rbx; push %rdi; push %rdi; call *%rdi; add $16, %rsp; pop %rbx; ret");
/* Its CFI misses the push, so the rule finds a function's address for a return address. */
FUNCTION(wrong_cfi, ".cfi_startproc; push %rdi; mov $50000000, %ecx; 1: dec %ecx; jnz 1b\n"
                    "pop %rdi; ret; .cfi_endproc");

/* One FDE covers it and its subroutine, which has no frame. */
FUNCTION(has_subroutine, ".cfi_startproc; push $0; push $0; .cfi_def_cfa_offset 24; call 1f\n"
                         "add $16, %rsp; .cfi_def_cfa_offset 8; ret; .cfi_def_cfa_offset 24\n"
                         "1: mov $50000000, %ecx; 2: dec %ecx; jnz 2b; ret; .cfi_endproc");

static double seconds;

FRAME static void called_back(void)
{
    spin(seconds);
}

static caller generate(const char *bytes, size_t size)
{
    /* A shared mapping does not merge with its neighbours. */
    char *page =
        mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    return (caller)memcpy(page + 64, bytes, size);
}

#define GENERATED(name, batch, bytes)                                                  \
    FRAME static void name(void)                                                       \
    {                                                                                  \
        caller code = generate(bytes, sizeof(bytes));                                  \
        for (double end = thread_cpu_seconds() + seconds; thread_cpu_seconds() < end;) \
            for (int i = 0; i < (batch); i++)                                          \
                code(called_back);                                                     \
    }

/* push %rbp; mov %rsp, %rbp; nop; pop %rbp; ret */
GENERATED(leaf_with_prologue, 100000, "\x55\x48\x89\xe5\x90\x5d\xc3")
/* sub $8, %rsp; call *%rdi; add $8, %rsp; ret */
GENERATED(trampoline, 1, "\x48\x83\xec\x08\xff\xd7\x48\x83\xc4\x08\xc3")
/* push %rbx; call *%rdi; xor %eax, %eax; pop %rbx; ret */
GENERATED(keeps_no_frame_pointer, 1, "\x53\xff\xd7\x31\xc0\x5b\xc3")
/* The same, but it leaves by pop %rbx; pop %rcx; jmp *%rcx */
GENERATED(shows_no_frame_size, 1, "\x53\xff\xd7\x31\xc0\x5b\x59\xff\xe1")

/*
 * Runs on a stack of its own, whose first frame is planted, and calls C on the thread's.
 *
 *        push %rbp; push %rbx; push %rbx; mov %rsp, %rbx; mov %rsi, %rsp; xor %ebp, %ebp
 *        lea 1f(%rip), %rax; push %rax; jmp 2f
 *     1: mov %rbx, %rsp; pop %rbx; pop %rbx; pop %rbp; ret
 *     2: push %rbp; mov %rsp, %rbp; call 3f; leave; ret
 *     3: push %rbp; mov %rsp, %rbp; mov %rbx, %rsp; call *%rdi; leave; ret
 */
FRAME static void on_own_stack(void)
{
    static const char bytes[] = "\x55\x53\x53\x48\x89\xe3\x48\x89\xf4\x31\xed"
                                "\x48\x8d\x05\x03\0\0\0\x50\xeb\x07"
                                "\x48\x89\xdc\x5b\x5b\x5d\xc3"
                                "\x55\x48\x89\xe5\xe8\x02\0\0\0\xc9\xc3"
                                "\x55\x48\x89\xe5\x48\x89\xdc\xff\xd7\xc9\xc3";
    static long stack[64];
    void *code = generate(bytes, sizeof(bytes));
    ((void (*)(void (*)(void), long *))code)(called_back, stack + 64);
}

__attribute__((noipa)) static void dispatch(caller code)
{
    code(called_back);
}

/* push %rbp; mov %rsp, %rbp; push %rdi; push %rdi; call *%rdi; leave; ret */
FRAME static void enters_by_tail_call(void)
{
    static const char bytes[] = "\x55\x48\x89\xe5\x57\x57\xff\xd7\xc9\xc3";
    dispatch(generate(bytes, sizeof(bytes)));
}

FRAME int main(int argc, char **argv)
{
    seconds = seconds_argument(argc, argv);
    cfa_in_register(called_back);
    cfa_in_memory(called_back);
    no_cfi(called_back);
    wrong_cfi((void (*)(void))((char *)called_back + 1));
    has_subroutine(NULL);
    on_own_stack();
    enters_by_tail_call();
    leaf_with_prologue();
    trampoline();
    keeps_no_frame_pointer();
    shows_no_frame_size();
    return 0;
}
