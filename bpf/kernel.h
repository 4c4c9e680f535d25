/*
 * The kernel's types, as far as we read them. CO-RE finds each field's offset at load time, so the
 * build needs no kernel headers. A `___suffix` type is the same type in other kernel versions.
 */
#pragma once

#include "tables/types.h"

#include <linux/bpf.h>

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>
#include <bpf/bpf_tracing.h>

#define VM_EXEC 0x4
#define VM_SHARED 0x8
#define VM_PFNMAP 0x400
#define VM_IO 0x4000
#define VM_DONTCOPY 0x20000
#define VM_HUGETLB 0x400000

#define PF_IO_WORKER 0x10
#define PF_USER_WORKER 0x4000
#define PF_KTHREAD 0x200000
#define PF_NO_USER_STACK (PF_KTHREAD | PF_IO_WORKER | PF_USER_WORKER)

#define RWSEM_WRITER_LOCKED 0x1
#define RWSEM_FLAG_WAITERS 0x2

#define TASK_UNINTERRUPTIBLE 0x2
#define TASK_DEAD 0x80
#define TASK_NOLOAD 0x400
#define TASK_NEW 0x800

#define THROTTLED_INTERRUPTS (~0ULL)

enum bpf_timer_flags___6_7 {
    BPF_F_TIMER_CPU_PIN___6_7 = 2,
};

/* The first two arguments of the futex system call. */
struct futex_call {
    uint64_t address;
    uint64_t operation;
};

/* Reads a field through an address that the verifier knows only as a number. */
#define KERNEL_READ(type, address, ...)                                                \
    ({                                                                                 \
        /* On its own line, or CO-RE would relocate our own fields in @address too. */ \
        const struct type *object_ = (const struct type *)(address);                   \
        BPF_CORE_READ(object_, __VA_ARGS__);                                           \
    })

/*
 * A typed kernel pointer as a plain number, which is all that a global function accepts on 6.1. The
 * verifier forgets the type of what is negated, if the program may see addresses at all.
 */
ALWAYS_INLINE uint64_t address_of(const void *pointer)
{
    uint64_t number = (uint64_t)pointer;
    __asm__("%0 = -%0; %0 = -%0" : "+r"(number));
    return number;
}

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct maple_tree {
    void *ma_root;
};

typedef struct {
    int64_t counter;
} atomic64_t;

typedef struct {
    void *vdso;
    uint64_t ctx_id; /* x86-64 */
    atomic64_t id;   /* arm64 */
} mm_context_t;

struct rw_semaphore {
    atomic64_t count; /* absent under PREEMPT_RT */
};

struct xol_area {
    unsigned long vaddr;
};

struct uprobes_state {
    struct xol_area *xol_area;
};

struct mm_struct {
    struct maple_tree mm_mt;
    struct rw_semaphore mmap_lock;
    unsigned long start_code, end_code, start_stack, arg_start, total_vm, exec_vm;
    int map_count;
    mm_context_t context;
    struct file *exe_file;
    struct uprobes_state uprobes_state;
};

/* A count of changes to the mappings: absent before 6.4, and without CONFIG_PER_VMA_LOCK. */
struct mm_struct___6_4 {
    int mm_lock_seq;
};

struct seqcount {
    unsigned sequence;
};

struct mm_struct___6_14 {
    struct seqcount mm_lock_seq;
};

struct anon_vma_name {
    char name[0];
};

struct vm_area_struct {
    struct anon_vma_name *anon_name; /* absent without CONFIG_ANON_VMA_NAME */
    unsigned long vm_start, vm_end, vm_flags, vm_pgoff;
    struct mm_struct *vm_mm;
    struct file *vm_file;
    const struct vm_operations_struct *vm_ops;
};

struct vm_area_struct___6_4 {
    bool detached;
};

typedef struct {
    int counter;
} atomic_t;

typedef struct refcount_struct {
    atomic_t refs;
} refcount_t;

struct vm_area_struct___6_15 {
    refcount_t vm_refcnt;
};

struct super_block {
    uint32_t s_dev;
    unsigned long s_magic;
};

struct hlist_node {
    struct hlist_node *next;
};

struct hlist_head {
    struct hlist_node *first;
};

struct timespec64 {
    int64_t tv_sec;
    long tv_nsec;
};

struct inode {
    struct super_block *i_sb;
    unsigned long i_ino;
    unsigned int i_nlink;
    int64_t i_size;
    uint32_t i_generation;
    struct hlist_head i_dentry;
    struct timespec64 i_mtime, i_ctime;
};

struct inode___6_6 {
    struct timespec64 __i_ctime;
};

struct inode___6_7 {
    struct timespec64 __i_mtime;
};

struct inode___6_11 {
    int64_t i_mtime_sec, i_ctime_sec;
    uint32_t i_mtime_nsec, i_ctime_nsec;
};

struct qstr {
    const unsigned char *name;
};

struct dentry {
    struct dentry *d_parent;
    struct qstr d_name;
    struct inode *d_inode;
    union {
        struct hlist_node d_alias;
    } d_u;
};

struct dentry___7_1 {
    struct hlist_node d_alias;
};

struct vfsmount {
    struct dentry *mnt_root;
};

struct mount {
    struct mount *mnt_parent;
    struct dentry *mnt_mountpoint;
    struct vfsmount mnt;
    struct mnt_namespace *mnt_ns;
};

struct path {
    struct vfsmount *mnt;
    struct dentry *dentry;
};

struct file {
    struct inode *f_inode;
    struct path f_path;
};

struct backing_file {
    struct path user_path;
};

struct ns_common {
    unsigned int inum;
};

struct mnt_namespace {
    struct ns_common ns;
};

struct nsproxy {
    struct mnt_namespace *mnt_ns;
};

struct upid {
    int nr;
    struct pid_namespace *ns;
};

struct pid {
    unsigned int level;
    struct upid numbers[1];
};

struct kernfs_node {
    const char *name;
    uint64_t id;
};

enum cgroup_subsys_id {
    pids_cgrp_id,
};

struct cgroup_subsys_state {
    struct cgroup *cgroup;
    struct cgroup_subsys_state *parent;
};

struct cgroup_root {
    int hierarchy_id;
};

struct cgroup {
    struct cgroup_subsys_state self;
    struct kernfs_node *kn;
    struct cgroup_root *root;
};

struct css_set {
    struct cgroup_subsys_state *subsys[1];
    struct cgroup *dfl_cgrp;
};

struct list_head {
    struct list_head *next;
};

struct signal_struct {
    struct list_head thread_head;
    atomic_t live;
    uint64_t sum_sched_runtime;
};

struct sched_entity {
    uint64_t sum_exec_runtime;
};

struct cpu_context {
    unsigned long fp, pc;
};

struct thread_struct {
    unsigned long sp, fsbase;       /* x86-64 */
    struct cpu_context cpu_context; /* arm64 */
    struct {
        unsigned long tp_value;
    } uw; /* arm64 */
};

struct inactive_task_frame {
    unsigned long bp, ret_addr;
};

struct orc_entry {
    int16_t sp_offset;
};

struct return_instance {
    unsigned long stack, orig_ret_vaddr;
    struct return_instance *next;
};

struct uprobe_task {
    unsigned long vaddr, xol_vaddr;
    struct return_instance *return_instances;
};

struct cpumask {
    unsigned long bits[1];
};

struct task_struct {
    unsigned int __state;
    unsigned int flags;
    unsigned in_execve : 1;
    int pid, tgid;
    int on_cpu;
    int wake_cpu; /* where it runs, or last ran */
    struct cpumask cpus_mask;
    unsigned long nvcsw, nivcsw;
    void *stack;
    struct thread_struct thread;
    struct list_head tasks, thread_node;
    struct signal_struct *signal;
    struct mm_struct *mm;
    struct task_struct *real_parent, *group_leader;
    struct pid *thread_pid;
    struct nsproxy *nsproxy;
    struct css_set *cgroups;
    char comm[16];
    struct uprobe_task *utask;
    struct sched_entity se;
    uint64_t start_time, self_exec_id;
};

struct timerqueue_node {
    int64_t expires;
};

struct hrtimer {
    struct timerqueue_node node;
    int64_t _softexpires;
    uint8_t is_soft;
};

struct hw_perf_event {
    struct hrtimer hrtimer;
    uint64_t sample_period;
    uint64_t interrupts;
};

struct perf_event {
    struct hw_perf_event hw;
};

struct bpf_perf_event_data_kern {
    struct perf_event *event;
};

struct bpf_iter_meta {
    struct seq_file *seq;
};

struct bpf_iter__task {
    struct bpf_iter_meta *meta;
    struct task_struct *task;
};

struct bpf_iter__task_vma {
    struct task_struct *task;
    struct vm_area_struct *vma;
};

#pragma clang attribute pop
