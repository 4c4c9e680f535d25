/*
 * baseline OBJECT CGROUP HZ: samples a cgroup with baseline.bpf.c until SIGINT, then prints the
 * mean number of frames in a sample.
 */
#include <bpf/libbpf.h>
#include <err.h>
#include <fcntl.h>
#include <linux/perf_event.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

static double samples, frames;

static int count(void *context __attribute__((unused)), void *sample __attribute__((unused)),
                 size_t size)
{
    samples++;
    frames += (double)size / 8 - 1;
    return 0;
}

int main(int argc, char **argv)
{
    if (argc != 4)
        errx(2, "usage: baseline OBJECT CGROUP HZ");
    sigset_t interrupt;
    sigemptyset(&interrupt);
    sigaddset(&interrupt, SIGINT);
    sigprocmask(SIG_BLOCK, &interrupt, NULL);

    struct bpf_object *object = bpf_object__open(argv[1]);
    if (!object || bpf_object__load(object))
        err(1, "cannot load %s", argv[1]);
    struct perf_event_attr clock = {.size = sizeof(clock),
                                    .type = PERF_TYPE_SOFTWARE,
                                    .sample_period = 1000000000 / strtoul(argv[3], NULL, 10)};
    int cgroup = open(argv[2], O_DIRECTORY | O_CLOEXEC);
    for (int cpu = 0; cpu < sysconf(_SC_NPROCESSORS_ONLN); cpu++) {
        int event =
            (int)syscall(SYS_perf_event_open, &clock, cgroup, cpu, -1, PERF_FLAG_PID_CGROUP);
        if (!bpf_program__attach_perf_event(bpf_object__next_program(object, NULL), event))
            err(1, "cannot sample %s", argv[2]);
    }

    struct ring_buffer *ring =
        ring_buffer__new(bpf_object__find_map_fd_by_name(object, "samples"), count, NULL, NULL);
    while (sigtimedwait(&interrupt, NULL, &(struct timespec){.tv_nsec = 100000000}) < 0)
        ring_buffer__consume(ring);
    printf("%.1f\n", frames / samples);
    return 0;
}
