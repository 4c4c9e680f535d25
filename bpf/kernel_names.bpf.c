/* Asks the kernel about its own symbols. Userspace runs these with BPF_PROG_TEST_RUN. */
#include <linux/bpf.h>

#include <bpf/bpf_helpers.h>

char LICENSE[] SEC("license") = "Dual MIT/GPL";

__u64 address;
/* "function+0xOFFSET/0xSIZE [module]", or the bare address. Names have up to 512 bytes. */
char description[640];

/* Zero where kptr_restrict hides them. */
__u64 text_start;
__u64 text_end;

SEC("syscall")
int describe(void)
{
    static const char format[] = "%pS";
    __u64 argument = address;
    return (int)bpf_snprintf(description, sizeof(description), format, &argument, sizeof(argument));
}

SEC("syscall")
int find_text(void)
{
    char start[] = "_stext";
    char end[] = "_etext";
    bpf_kallsyms_lookup_name(start, sizeof(start), 0, &text_start);
    bpf_kallsyms_lookup_name(end, sizeof(end), 0, &text_end);
    return 0;
}
