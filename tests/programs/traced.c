/*
 * traced SECONDS: puts uprobes on its own functions, for its own thread, as another tracer would.
 * It spins below return probes, and then calls probed functions that do next to nothing.
 */
#include "spin.h"

#include <linux/perf_event.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <unistd.h>

#define FUNCTION(name, body)                                                                  \
    void name(void);                                                                          \
    __asm__(".text; .p2align 4; .type " #name ", %function\n" #name ": .cfi_startproc\n" body \
            "\n.cfi_endproc\n.size " #name ", . - " #name)

/* The kernel emulates a push of one byte, and runs the other first instructions out of line. */
#ifdef __x86_64__
FUNCTION(pushes, "push %rbx; .cfi_def_cfa_offset 16; pop %rbx; .cfi_def_cfa_offset 8; ret");
FUNCTION(reserves,
         "sub $24, %rsp; .cfi_def_cfa_offset 32; add $24, %rsp; .cfi_def_cfa_offset 8; ret");
FUNCTION(jumps, "jmp recurse_twice");
#else
FUNCTION(pushes, "str x19, [sp, -16]!; .cfi_def_cfa_offset 16; ldr x19, [sp], 16\n"
                 ".cfi_def_cfa_offset 0; ret");
FUNCTION(reserves,
         "sub sp, sp, 32; .cfi_def_cfa_offset 32; add sp, sp, 32; .cfi_def_cfa_offset 0; ret");
FUNCTION(jumps, "b recurse_twice");
#endif

static double seconds;

static void probe(void *function, int on_return)
{
    extern char __executable_start; /* NOLINT: the linker's name */
    struct perf_event_attr event = {
        .size = sizeof(event),
        .config = on_return,
        .uprobe_path = (unsigned long)"/proc/self/exe",
        .probe_offset = (char *)function - &__executable_start,
    };
    FILE *type = fopen("/sys/bus/event_source/devices/uprobe/type", "r");
    if (!type || fscanf(type, "%u", &event.type) != 1 ||
        syscall(SYS_perf_event_open, &event, 0, -1, -1, 0) < 0) {
        perror("uprobe");
        exit(1);
    }
    fclose(type);
}

FRAME static void recurse(int depth)
{
    if (depth > 0)
        recurse(depth - 1);
    else
        spin(seconds);
}

FRAME __attribute__((used)) static void recurse_twice(void)
{
    recurse(2);
}

FRAME static void hit_often(void)
{
    for (double end = thread_cpu_seconds() + 3 * seconds; thread_cpu_seconds() < end;) {
        for (int i = 0; i < 100; i++) {
            pushes();
            reserves();
        }
    }
}

FRAME int main(int argc, char **argv)
{
    seconds = seconds_argument(argc, argv);
    probe(jumps, 1);
    probe(recurse_twice, 1);
    probe(recurse, 1);
    probe(pushes, 0);
    probe(reserves, 1);
    jumps();
    hit_often();
    return 0;
}
