#include "sampler/program.h"

#include "base/host.h"
#include "bpf/waker_choice.h"
#include "sampler/cgroup_paths.h"
#include "sampler/probe_programs.h"
#include "stacks/unwinder.h"

#include <bpf/bpf.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sampler.skel.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/utsname.h>

#define MAX_WAITING_THREADS 65536
/* Enough to go around a million threads twice. */
#define MAX_HIDDEN_RUNS 32768

static bool is_debugging(void)
{
    return getenv("UNSPOOL_DEBUG");
}

/* libbpf's messages include the verifier's log, which only a developer can use. */
static int print_if_debugging(enum libbpf_print_level level, const char *format, va_list arguments)
{
    return level != LIBBPF_DEBUG && is_debugging() ? vfprintf(stderr, format, arguments) : 0;
}

static void size_rings(struct sampler_bpf *bpf, const struct limits *limits)
{
    uint32_t samples = limits->samples_ring_bytes, misses = limits->misses_ring_bytes;
    bpf_map__set_max_entries(bpf->maps.samples, samples);
    bpf_map__set_max_entries(bpf->maps.misses, misses);
    bpf->rodata->settings.samples_wake_bytes = samples / 4;
    bpf->rodata->settings.misses_full_bytes = misses / 4 * 3;
}

static void size_percpu_rings(struct program *program, enum trigger trigger)
{
    struct sampler_bpf *bpf = program->skeleton;
    program->percpu_ring_bytes = bpf->rodata->settings.percpu_ring_bytes =
        program->limits.percpu_ring_bytes;
    program->percpu_ring_count =
        trigger == TRIGGER_PERIOD ? (uint32_t)sysconf(_SC_NPROCESSORS_ONLN) : 1;
    bpf_map__set_value_size(bpf->maps.percpu_rings,
                            (uint32_t)percpu_ring_size(program->percpu_ring_bytes));
    bpf_map__set_max_entries(bpf->maps.percpu_rings, program->percpu_ring_count);
}

static bool is_real_time(void)
{
    struct utsname kernel;
    return uname(&kernel) == 0 && strstr(kernel.version, "PREEMPT_RT");
}

static void configure(struct program *program, const struct sampler_options *options,
                      enum trigger trigger)
{
    struct sampler_bpf *bpf = program->skeleton;
    struct settings *settings = &bpf->rodata->settings;
    bool waits = modes[options->mode].times_waits;
    settings->address_mask = user_address_mask();
    settings->page_shift = (uint32_t)__builtin_ctz((unsigned)getpagesize());
    settings->scope = options->scope == SCOPE_MACHINE  ? IN_MACHINE
                      : options->scope == SCOPE_CGROUP ? IN_CGROUP
                                                       : IN_PROCESSES;
    settings->workspace_count = modes[options->mode].workspaces;
    settings->walks_per_second = options->frequency_hz * 20;
    settings->by_cpu_clock = modes[options->mode].source == SOURCE_CPU_CLOCK;
    settings->sweeps = waits;
    settings->wakers = options->wakers;
    settings->continuous = options->continuous;
    settings->real_time = is_real_time();
    settings->kernel_check_mask = is_debugging() ? 0 : 255;
    settings->times = options->timeline;
    settings->titles = options->titles;
    settings->initial_pid_namespace = host_shares_pids();
    settings->context = options->context;

    size_rings(bpf, &program->limits);
    size_percpu_rings(program, trigger);
    bpf_map__set_max_entries(bpf->maps.files, TABLE_SLOTS);
    bpf_map__set_max_entries(bpf->maps.workspaces, settings->workspace_count);
    bpf_map__set_max_entries(bpf->maps.miss_spaces, settings->workspace_count);
    bpf_map__set_max_entries(bpf->maps.language_walks, settings->workspace_count);
    bpf_map__set_max_entries(bpf->maps.language_stacks, settings->workspace_count);
    bpf_map__set_max_entries(bpf->maps.kernel_walks, settings->workspace_count);
    bpf_map__set_max_entries(bpf->maps.stand_ins, (uint32_t)libbpf_num_possible_cpus());
    bpf_map__set_autocreate(bpf->maps.stand_ins, settings->by_cpu_clock);
    bpf_map__set_autocreate(bpf->maps.copied_pages, waits);
    bpf_map__set_autocreate(bpf->maps.doorbells, waits);
    bpf_map__set_max_entries(bpf->maps.context_spaces, CONTEXT_SETS);
    bpf_map__set_autocreate(bpf->maps.context_spaces, options->context);
    bpf_map__set_max_entries(bpf->maps.context_places, MAX_CONTEXT_BINARIES);
    bpf_map__set_autocreate(bpf->maps.context_places, options->context);
    bpf_map__set_max_entries(bpf->maps.members,
                             settings->scope == IN_PROCESSES ? MAX_PIDS / 64 : 1);
    bpf_map__set_max_entries(bpf->maps.waits, waits ? MAX_WAITING_THREADS : 1);
    if (!options->wakers)
        bpf_map__set_value_size(bpf->maps.waits,
                                bpf_map__value_size(bpf->maps.waits) - sizeof(struct waking));
    bpf_map__set_max_entries(bpf->maps.probe_marks, trigger == TRIGGER_PROBE ? 65536 : 1);
}

/* Where the interrupt that a doorbell asks for passes, or else the end of a system call. */
static const char *doorbell_tracepoint(const struct settings *settings)
{
#ifdef UNSPOOL_ARCH_x86_64
    return settings->real_time ? "sys_exit" : "irq_work_entry";
#else
    return settings->real_time ? "sys_exit" : "ipi_entry";
#endif
}

static void choose_wait_programs(struct sampler_bpf *bpf, bool waits)
{
    const struct settings *settings = &bpf->rodata->settings;
    bpf_program__set_autoload(bpf->progs.on_switch, waits);
    bpf_program__set_autoload(bpf->progs.on_waking, settings->wakers);
    bpf_program__set_autoload(bpf->progs.on_wakeup, waits && !settings->wakers);
    bpf_program__set_autoload(bpf->progs.on_first_wakeup, waits);
    bpf_program__set_autoload(bpf->progs.on_waiter_exec, waits);
    bpf_program__set_autoload(bpf->progs.on_doorbell, waits);
    bpf_program__set_autoload(bpf->progs.sweep_waits, waits);
    bpf_program__set_autoload(bpf->progs.on_cgroup_move, waits && settings->scope == IN_CGROUP);
    bpf_program__set_autoload(bpf->progs.sweep_hidden_waits, waits &&
                                                                 settings->scope != IN_PROCESSES &&
                                                                 !settings->initial_pid_namespace);
    if (waits)
        bpf_program__set_attach_target(bpf->progs.on_doorbell, 0, doorbell_tracepoint(settings));
}

static void choose_programs(struct program *program, const struct sampler_options *options,
                            enum trigger trigger)
{
    struct sampler_bpf *bpf = program->skeleton;
    struct bpf_program *const triggers[] = {
        [TRIGGER_PERIOD] = bpf->progs.on_sample,
        [TRIGGER_EACH_EVENT] = bpf->progs.on_each_event,
        [TRIGGER_TRACEPOINT] = bpf->progs.on_tracepoint,
        [TRIGGER_PROBE] = bpf->progs.on_probe,
        [TRIGGER_ALLOCATOR] = bpf->progs.on_allocator,
    };
    program->trigger = triggers[trigger];
    for (size_t i = TRIGGER_PERIOD; i < G_N_ELEMENTS(triggers); i++)
        bpf_program__set_autoload(triggers[i], i == trigger);

    bool waits = modes[options->mode].times_waits;
    choose_wait_programs(bpf, waits);
    bpf_program__set_autoload(bpf->progs.set_up, trigger == TRIGGER_PERIOD || waits);
    bpf_program__set_autoload(bpf->progs.on_timer_exit, bpf->rodata->settings.by_cpu_clock);
    bpf_program__set_autoload(bpf->progs.on_new_task, bpf->rodata->settings.scope == IN_PROCESSES);
    bpf_program__set_autoload(bpf->progs.on_cgroup_removed, options->scope == SCOPE_CGROUP);
    bpf_program__set_autoload(bpf->progs.on_cgroup_created, options->scope == SCOPE_CGROUP);
    bpf_program__set_autoload(bpf->progs.on_exec, options->scope == SCOPE_COMMAND);
    bpf_program__set_autoload(bpf->progs.scan_processes, scans_processes(program, options->scope));
}

static void choose_cpu_programs(struct sampler_bpf *bpf, bool leaves_cpus_out)
{
    struct settings *settings = &bpf->rodata->settings;
    bool follows = leaves_cpus_out && !settings->continuous;
    settings->leaves_cpus_out = leaves_cpus_out;
    bpf_map__set_autocreate(bpf->maps.cpu_watches, leaves_cpus_out);
    bpf_map__set_max_entries(bpf->maps.cpu_watches, (uint32_t)libbpf_num_possible_cpus());
    bpf_program__set_autoload(bpf->progs.on_left_out_switch, follows);
    bpf_program__set_autoload(bpf->progs.on_left_out_join, follows && settings->scope == IN_CGROUP);
    bpf_program__set_autoload(bpf->progs.find_allowed_cpus, follows);
}

static bool inspect(struct program *program, const void *address, struct inspection *inspection)
{
    *inspection = (struct inspection){.address = (uintptr_t)address};
    LIBBPF_OPTS(bpf_test_run_opts, run, .ctx_in = inspection, .ctx_size_in = sizeof(*inspection));
    LOCK_SCOPE(&program->inspecting);
    /* Our other threads change the mappings as it looks. */
    for (int attempt = 0; attempt < 100; attempt++) {
        if (bpf_prog_test_run_opts(bpf_program__fd(program->skeleton->progs.inspect), &run) < 0)
            return false;
        if (run.retval == 0)
            return true;
        g_thread_yield();
    }
    return false;
}

/* Maps one page of @fd, and asks the kernel side what is there. */
static bool inspect_file(struct program *program, int fd, off_t offset, struct inspection *found)
{
    size_t page = (size_t)getpagesize();
    void *address = mmap(NULL, page, PROT_NONE, MAP_PRIVATE, fd, offset);
    if (address == MAP_FAILED)
        return false;
    bool ok = inspect(program, address, found) && found->runtime_start == (uintptr_t)address &&
              found->runtime_end == found->runtime_start + page &&
              found->file_offset == (uint64_t)offset;
    munmap(address, page);
    return ok;
}

bool program_file_key(struct program *program, int fd, struct file_key *key)
{
    struct inspection found;
    if (!inspect_file(program, fd, 0, &found))
        return false;
    *key = found.key;
    return true;
}

/* The kernel side reads structures that are no ABI, so prove it right on a file that we know. */
static bool check_against_kernel(struct program *program, GError **error)
{
    const off_t offset = 3L * getpagesize();
    autofd int fd = memfd_create("unspool-check", MFD_CLOEXEC);
    struct stat status;
    if (fd < 0 || ftruncate(fd, 2 * offset + 1) < 0 || fstat(fd, &status) < 0)
        return fail_errno(error, "cannot make a file to check the kernel with");

    struct inspection found;
    if (!inspect_file(program, fd, offset, &found) || found.key.inode_number != status.st_ino ||
        found.key.size != (uint64_t)status.st_size ||
        found.key.ctime_ns != status.st_ctim.tv_sec * 1000000000ULL + status.st_ctim.tv_nsec)
        return fail(error, "this kernel keeps its memory mappings in a way that this version of "
                           "unspool cannot read; use a newer unspool");
    return true;
}

struct program *program_load(const struct sampler_options *options, const struct limits *limits,
                             enum trigger trigger, bool leaves_cpus_out, GError **error)
{
    libbpf_set_print(print_if_debugging);
    autoptr(program) program = g_new0(struct program, 1);
    program->limits = *limits;
    g_mutex_init(&program->inspecting);
    g_mutex_init(&program->passing);
    /* Or libbpf 1.1 seeks the types that a kernel lacks in its modules, which takes CAP_SYS_ADMIN.
     */
    LIBBPF_OPTS(bpf_object_open_opts, how, .btf_custom_path = "/sys/kernel/btf/vmlinux");
    struct sampler_bpf *bpf = program->skeleton = sampler_bpf__open_opts(&how);
    if (bpf) {
        configure(program, options, trigger);
        choose_programs(program, options, trigger);
        choose_cpu_programs(bpf, leaves_cpus_out);
        cgroup_paths_configure(bpf);
        probe_programs_configure(bpf, program->trigger, options);
    }
    if (!bpf || sampler_bpf__load(bpf) < 0) {
        error_set(
            error, UNSPOOL_ERROR_FAILED,
            "the kernel refused the BPF programs (%s); it needs BPF, its JIT and BPF events, "
            "and a container must allow the bpf system call. UNSPOOL_DEBUG=1 shows the details",
            g_strerror(errno));
        return NULL;
    }
    program->shared = &bpf->bss->shared;
    program->samples_fd = bpf_map__fd(bpf->maps.samples);
    program->misses_fd = bpf_map__fd(bpf->maps.misses);
    program->percpu_rings_fd = bpf_map__fd(bpf->maps.percpu_rings);
    program->doorbells_fd = bpf_map__fd(bpf->maps.doorbells);
    program->files_fd = bpf_map__fd(bpf->maps.files);
    program->runtimes_fd = bpf_map__fd(bpf->maps.runtimes);
    program->context_places_fd = options->context ? bpf_map__fd(bpf->maps.context_places) : -1;
    program_forget_code(program);
    program->arenas_fd = bpf_map__fd(bpf->maps.arenas);
    /* If it finds no ORC tables, the kernel walks its stacks itself. */
    LIBBPF_OPTS(bpf_test_run_opts, once);
    if (bpf_program__autoload(bpf->progs.set_up))
        bpf_prog_test_run_opts(bpf_program__fd(bpf->progs.set_up), &once);
    return check_against_kernel(program, error) ? g_steal_pointer(&program) : NULL;
}

void program_close(struct program *program)
{
    if (program->shared && is_debugging())
        fprintf(stderr,
                "kernel stacks: %" PRIu64 " agreed with the kernel's, %" PRIu64 " differed\n",
                program->shared->kernel_stacks_agreed, program->shared->kernel_stacks_differed);
    sampler_bpf__destroy(program->skeleton);
    g_mutex_clear(&program->inspecting);
    g_mutex_clear(&program->passing);
    g_free(program);
}

bool program_attach(struct bpf_program *program, struct bpf_link **link, GError **error)
{
    if (*link || !bpf_program__autoload(program))
        return true;
    *link = bpf_program__attach(program);
    return *link || fail_errno(error, "cannot attach to %s", bpf_program__section_name(program));
}

bool program_follow_scope(struct program *program, GError **error)
{
    struct sampler_bpf *bpf = program->skeleton;
    return ATTACH(bpf, on_new_task, error) && ATTACH(bpf, on_exec, error) &&
           ATTACH(bpf, on_cgroup_created, error) && ATTACH(bpf, on_cgroup_removed, error) &&
           ATTACH(bpf, scan_processes, error);
}

bool program_follow_scheduler(struct program *program, GError **error)
{
    struct sampler_bpf *bpf = program->skeleton;
    return ATTACH(bpf, on_timer_exit, error) && ATTACH(bpf, on_doorbell, error) &&
           ATTACH(bpf, on_waking, error) && ATTACH(bpf, on_wakeup, error) &&
           ATTACH(bpf, on_switch, error) && ATTACH(bpf, on_first_wakeup, error) &&
           ATTACH(bpf, on_cgroup_move, error) && ATTACH(bpf, on_waiter_exec, error) &&
           ATTACH(bpf, sweep_waits, error);
}

bool program_follow_cpus(struct program *program, GError **error)
{
    struct sampler_bpf *bpf = program->skeleton;
    return ATTACH(bpf, on_left_out_switch, error) && ATTACH(bpf, on_left_out_join, error) &&
           ATTACH(bpf, find_allowed_cpus, error) &&
           (!bpf->links.find_allowed_cpus ||
            program_pass(program, PASS_FIND_CPUS, NULL, NULL, error));
}

static ssize_t advance_pass(struct program *program, int fd)
{
    char progress[4];
    LOCK_SCOPE(&program->passing);
    return read(fd, progress, sizeof(progress));
}

bool program_pass(struct program *program, enum task_pass pass, void (*pace)(void *), void *context,
                  GError **error)
{
    struct sampler_bpf *bpf = program->skeleton;
    struct bpf_link *const links[] = {
        [PASS_SCAN_PROCESSES] = bpf->links.scan_processes,
        [PASS_SWEEP_WAITS] = bpf->links.sweep_waits,
        [PASS_FIND_CPUS] = bpf->links.find_allowed_cpus,
    };
    autofd int fd = bpf_iter_create(bpf_link__fd(links[pass]));
    ssize_t size = -1;
    while (fd >= 0 && (size = advance_pass(program, fd)) != 0) {
        if (size < 0 && errno != EAGAIN && errno != EINTR)
            break;
        if (pace)
            pace(context);
    }
    return size == 0 || fail_errno(error, "cannot list the running tasks");
}

void program_sweep_hidden(struct program *program)
{
    struct bpf_program *sweep = program->skeleton->progs.sweep_hidden_waits;
    LIBBPF_OPTS(bpf_test_run_opts, once);
    for (int run = 0; bpf_program__autoload(sweep) && run < MAX_HIDDEN_RUNS; run++)
        if (bpf_prog_test_run_opts(bpf_program__fd(sweep), &once) != 0 || !once.retval)
            return;
}

void program_forget_code(struct program *program)
{
    program->shared->key_secret = (uint64_t)g_random_int() << 32 | g_random_int();
}

void program_clear_quick_cache(struct program *program)
{
    memset(program->skeleton->bss->quick_words, 0, sizeof(program->skeleton->bss->quick_words));
}
