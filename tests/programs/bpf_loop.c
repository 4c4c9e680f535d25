/* bpf_loop [SECONDS]: spends that long in a BPF program named "counting", which is then unloaded.
 */
#include "spin.h"

#include <linux/bpf.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <unistd.h>

int main(int argc, char **argv)
{
    static const struct bpf_insn code[] = {
        {.code = BPF_ALU64 | BPF_MOV | BPF_K, .dst_reg = 0, .imm = 0},
        {.code = BPF_ALU64 | BPF_ADD | BPF_K, .dst_reg = 0, .imm = 1},
        {.code = BPF_JMP | BPF_JLT | BPF_K, .dst_reg = 0, .imm = 1000, .off = -2},
        {.code = BPF_JMP | BPF_EXIT},
    };
    static union bpf_attr load = {.prog_type = BPF_PROG_TYPE_SOCKET_FILTER,
                                  .prog_name = "counting"};
    load.insns = (uintptr_t)code;
    load.insn_cnt = sizeof(code) / sizeof(*code);
    load.license = (uintptr_t) "Dual MIT/GPL";

    static char packet[64];
    static union bpf_attr run;
    run.test.prog_fd = (uint32_t)syscall(SYS_bpf, BPF_PROG_LOAD, &load, sizeof(load));
    run.test.data_in = (uintptr_t)packet;
    run.test.data_size_in = sizeof(packet);
    run.test.repeat = 1000;
    for (double end = thread_cpu_seconds() + seconds_argument(argc, argv);
         thread_cpu_seconds() < end;) {
        if (syscall(SYS_bpf, BPF_PROG_TEST_RUN, &run, sizeof(run)) != 0) {
            perror("bpf");
            return 1;
        }
    }
    return 0;
}
