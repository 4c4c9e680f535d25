/* other_stacks SECONDS: spins on stacks of its own making, reached in each of the usual ways. */
#include "spin.h"

#include <pthread.h>
#include <setjmp.h>
#include <sys/mman.h>

#define STACK_BYTES (256 << 10)

/* Each calls @callee with the stack pointer at @top. */
#define FUNCTION(name, body)                                                                  \
    void name(void (*callee)(void), char *top);                                               \
    __asm__(".text; .p2align 4; .type " #name ", %function\n" #name ": .cfi_startproc\n" body \
            "\n.cfi_endproc\n.size " #name ", . - " #name)

#ifdef __x86_64__
#define ENTER "push %rbp; .cfi_def_cfa_offset 16; .cfi_offset rbp, -16; mov %rsp, %rbp\n"
#define BY_FRAME_POINTER ".cfi_def_cfa_register rbp; mov %rsi, %rsp\n"
/* The escape is: cfa = *(*sp + 8) + 16. */
#define BY_LINK                                                                       \
    "lea -32(%rsi), %rsp; lea 16(%rsp), %rax; mov %rax, (%rsp); mov %rbp, 24(%rsp)\n" \
    ".cfi_escape 0x0f, 8, 0x77, 0, 0x06, 0x23, 8, 0x06, 0x23, 16\n"
#define CALL_AND_LEAVE "call *%rdi; mov %rbp, %rsp; pop %rbp; .cfi_def_cfa rsp, 8; ret"
#define JUMP_OVER_ZERO "mov %rsi, %rsp; push $0; jmp *%rdi"
#else
#define ENTER                                                                  \
    "stp x29, x30, [sp, -16]!; .cfi_def_cfa_offset 16; .cfi_offset x29, -16\n" \
    ".cfi_offset x30, -8; mov x29, sp\n"
#define BY_FRAME_POINTER ".cfi_def_cfa_register x29; mov sp, x1\n"
#define BY_LINK                                                         \
    "sub sp, x1, 32; add x2, sp, 16; str x2, [sp]; str x29, [sp, 24]\n" \
    ".cfi_escape 0x0f, 8, 0x8f, 0, 0x06, 0x23, 8, 0x06, 0x23, 16\n"
#define CALL_AND_LEAVE "blr x0; mov sp, x29; ldp x29, x30, [sp], 16; ret"
#define JUMP_OVER_ZERO "mov sp, x1; mov x30, 0; mov x16, x0; br x16"
#endif

FUNCTION(plain_switch, ENTER BY_FRAME_POINTER CALL_AND_LEAVE);
FUNCTION(marked_switch, ".cfi_signal_frame\n" ENTER BY_FRAME_POINTER CALL_AND_LEAVE);
FUNCTION(linked_switch, ".cfi_signal_frame\n" ENTER BY_LINK CALL_AND_LEAVE);
FUNCTION(start_fiber, JUMP_OVER_ZERO);

static double seconds;
static jmp_buf scheduler;
/* The thread's own stack is the middle one. */
static char *low_top, *high_top;

FRAME static void switched(void)
{
    spin(seconds);
}

FRAME static void down_again(void)
{
    marked_switch(switched, low_top);
}

FRAME static void fiber_entry(void)
{
    spin(seconds);
    longjmp(scheduler, 1);
}

FRAME static void buried_entry(void)
{
    spin(seconds);
    longjmp(scheduler, 1);
}

FRAME static void *thread_main(void *unused)
{
    plain_switch(switched, high_top);
    linked_switch(down_again, high_top);
    if (!setjmp(scheduler))
        start_fiber(fiber_entry, high_top);
    /* Wrong CFI would find such a zero: one with data above it. */
    high_top[-24] = 1;
    if (!setjmp(scheduler))
        start_fiber(buried_entry, high_top - 32);
    return unused;
}

int main(int argc, char **argv)
{
    seconds = seconds_argument(argc, argv);
    char *stacks = mmap(NULL, 3 * STACK_BYTES, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
    low_top = stacks + STACK_BYTES;
    high_top = stacks + 3 * STACK_BYTES;

    pthread_attr_t attributes;
    pthread_t thread;
    pthread_attr_init(&attributes);
    pthread_attr_setstack(&attributes, low_top, STACK_BYTES);
    return pthread_create(&thread, &attributes, thread_main, NULL) || pthread_join(thread, NULL);
}
