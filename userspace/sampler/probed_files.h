/* The files that a recording probes, and the sites in each. One thread uses them at a time. */
#pragma once

#include "sampler/named_uprobes.h"

#include <sys/stat.h>

/* A file, by however many paths it was named. It lives as long as its set. */
struct probed_file {
    char *path;
    struct stat status;
    int fd; /* open while it is probed, so that the sites go into the file that they came from */
    struct named_uprobes *named; /* or NULL */
    GPtrArray *functions;
    GBytes *sites;   /* struct probe_site */
    GError *refusal; /* why no process that runs it can have its heap profiled, or NULL */
    /* How it was last seen mapped, and when it was last opened that way. */
    uint64_t identity;
    int64_t opened_at_us;
    bool is_wide;            /* its probes are in every process */
    bool is_ours;            /* unspool maps it too */
    int64_t unused_since_us; /* 0 while a target maps it */
};

/* struct probed_file. Each of @specs is FILE:FUNCTION or usdt:FILE:PROVIDER:NAME. */
GPtrArray *probed_files_named(char **specs, GError **error);
/* An empty set, for allocators. */
GPtrArray *probed_files_new(void);
/*
 * The file at @path with its allocator's sites, if it has any; NULL if it cannot be opened. The set
 * keeps each file that it has met, by inode and change time.
 */
struct probed_file *probed_files_allocator(GPtrArray *files, const char *path);

static inline bool has_sites(const struct probed_file *file)
{
    return file->sites && g_bytes_get_size(file->sites);
}

/* Lets go of the file and its mount. Asking for it again opens it again. */
void probed_file_release(struct probed_file *file);

#define FILE_OVERWRITTEN "a file was overwritten during the recording"
/* False once it has been written to: a breakpoint might then land inside an instruction. */
bool probed_file_is_intact(const struct probed_file *file);
/* Without its process and phase. */
struct uprobe_request probed_file_request(const struct probed_file *file,
                                          struct uprobe_program program);

/* A private mapping of a file's code. */
struct code_mapping {
    uint64_t runtime_start, runtime_end, file_offset;
    uint64_t identity; /* a hash of its device, inode number and path */
    bool is_loader;
    char link[64]; /* its entry in /proc/PID/map_files */
};
/* Those of a process: none if it has gone. */
GArray *code_mappings_of(pid_t pid);
static inline bool is_released(const struct probed_file *file)
{
    return has_sites(file) && file->fd < 0;
}
/* As probed_files_allocator(), but opens a file that many processes map only now and then. */
struct probed_file *probed_files_mapped(GPtrArray *files, const struct code_mapping *mapping);
