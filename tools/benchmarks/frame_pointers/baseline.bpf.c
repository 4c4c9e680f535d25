/* The floor for a sample's cost: the kernel's own frame-pointer walk, sent through a ring buffer.
 */
#include <linux/bpf.h>

#include <bpf/bpf_helpers.h>

#define MAX_FRAMES 127

char LICENSE[] SEC("license") = "Dual MIT/GPL";

struct sample {
    __u64 thread;
    __u64 frames[2 * MAX_FRAMES];
};

struct {
    __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
    __uint(max_entries, 1);
    __type(key, __u32);
    __type(value, struct sample);
} scratch SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_RINGBUF);
    __uint(max_entries, 2 << 20);
} samples SEC(".maps");

SEC("perf_event")
int walk_frame_pointers(void *event)
{
    __u32 zero = 0;
    struct sample *sample = bpf_map_lookup_elem(&scratch, &zero);
    if (!sample)
        return 0;
    sample->thread = bpf_get_current_pid_tgid();
    __u64 user = bpf_get_stack(event, sample->frames, 8 * MAX_FRAMES, BPF_F_USER_STACK);
    if (user > 8ULL * MAX_FRAMES)
        return 0;
    __u64 kernel = bpf_get_stack(event, (char *)sample->frames + user, 8 * MAX_FRAMES, 0);
    if (kernel <= 8ULL * MAX_FRAMES)
        bpf_ringbuf_output(&samples, sample, 8 + user + kernel, BPF_RB_NO_WAKEUP);
    return 0;
}
