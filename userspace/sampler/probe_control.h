/* Using the BPF programs and maps that only probes and heap profiles have. */
#pragma once

#include "bpf/probe_records.h"
#include "sampler/program.h"

bool probe_control_attach(struct program *program, GError **error);

struct probe_state *probe_control_state(struct program *program);
/* The ring of struct target_notice. */
int probe_control_notices_fd(struct program *program);

/* pid_t: the target's processes, now. */
GArray *probe_control_list_targets(struct program *program, GError **error);
/* Does a process outside the target map the code of the file? True if that cannot be told. */
bool probe_control_find_outsiders(struct program *program, int fd);
/* Makes room among the live blocks. Those of a process that has ended can never be freed. */
void probe_control_drop_blocks(struct program *program, bool (*is_running)(uint64_t pid, void *),
                               void *context);
