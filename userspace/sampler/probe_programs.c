#include "sampler/probe_programs.h"

#include "bpf/records.h"
#include "sampler/uprobes.h"

#include <sampler.skel.h>

#define NOTICES_BYTES (1 << 20)

void probe_programs_configure(struct sampler_bpf *bpf, struct bpf_program *trigger,
                              const struct sampler_options *options)
{
    enum sample_source source = modes[options->mode].source;
    bool is_heap = source == SOURCE_ALLOCATORS, probes = is_heap || source == SOURCE_PROBES;
    bool follows = probes && options->scope != SCOPE_MACHINE;
    bpf_map__set_autocreate(bpf->maps.heap_threads, is_heap);
    bpf_map__set_autocreate(bpf->maps.live_blocks, is_heap);
    bpf_map__set_autocreate(bpf->maps.probe_tallies, probes);
    bpf_map__set_autocreate(bpf->maps.target_notices, probes);
    bpf_map__set_max_entries(bpf->maps.target_notices, NOTICES_BYTES);
    bpf_program__set_autoload(bpf->progs.on_target_fork, follows);
    bpf_program__set_autoload(bpf->progs.on_target_exec, follows);
    bpf_program__set_autoload(bpf->progs.on_target_exit, follows);
    bpf_program__set_autoload(bpf->progs.on_target_move, probes && options->scope == SCOPE_CGROUP);
    bpf_program__set_autoload(bpf->progs.list_targets, follows);
    bpf_program__set_autoload(bpf->progs.find_outsiders, follows && !is_heap);
    bpf->bss->probing.heap_interval_bytes = options->heap_interval_bytes;
    /* Children inherit an allocator's probes, which only perf events allow. */
    if (probes && !is_heap && uprobes_have_multi())
        bpf_program__set_expected_attach_type(trigger, UPROBE_MULTI_ATTACH_TYPE);
}
