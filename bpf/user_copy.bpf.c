/* Reads user memory as the walker does, but from a system call, where no lock can be held. */
#include <linux/bpf.h>

#include <bpf/bpf_helpers.h>

char LICENSE[] SEC("license") = "Dual MIT/GPL";

const void *source;
/* Globals are in vmalloc space, and only a copy to there takes the lock. */
__u64 copied;

SEC("syscall")
int copy(void)
{
    return (int)bpf_probe_read_user(&copied, sizeof(copied), source);
}
