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

static double seconds;

FRAME static void called_back(void)
{
    spin(seconds);
}

#define GENERATED(name, batch, bytes)                                                  \
    FRAME static void name(void)                                                       \
    {                                                                                  \
        char *page = mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC,              \
                          MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);                         \
        memcpy(page, bytes, sizeof(bytes));                                            \
        for (double end = thread_cpu_seconds() + seconds; thread_cpu_seconds() < end;) \
            for (int i = 0; i < (batch); i++)                                          \
                ((caller)page)(called_back);                                           \
    }

/* push %rbp; mov %rsp, %rbp; nop; pop %rbp; ret */
GENERATED(leaf_with_prologue, 100000, "\x55\x48\x89\xe5\x90\x5d\xc3")
/* sub $8, %rsp; call *%rdi; add $8, %rsp; ret */
GENERATED(trampoline, 1, "\x48\x83\xec\x08\xff\xd7\x48\x83\xc4\x08\xc3")
/* push %rbx; call *%rdi; xor %eax, %eax; pop %rbx; ret */
GENERATED(keeps_no_frame_pointer, 1, "\x53\xff\xd7\x31\xc0\x5b\xc3")

FRAME int main(int argc, char **argv)
{
    seconds = seconds_argument(argc, argv);
    cfa_in_register(called_back);
    cfa_in_memory(called_back);
    no_cfi(called_back);
    wrong_cfi((void (*)(void))((char *)called_back + 1));
    leaf_with_prologue();
    trampoline();
    keeps_no_frame_pointer();
    return 0;
}
