/*
 * The parent's hold on an ELF file and its unpacked half (unpacked.h), made through the disk cache.
 *
 * Each file is unpacked by a worker that sees no other, so one user's file cannot change what the
 * cache says of another's. Key: the file's device, inode, size and times, and the boot in which
 * they were seen. A build ID would not do, since anybody can write one.
 */
#pragma once

#include "symbols/run.h"
#include "symbols/unpacked.h"

#include <sys/types.h>

struct debug_file {
    int elf_fd;
    int unpacked_fd;
    char *path;
    uid_t owner;
    struct unpacked_trailer trailer; /* untrusted, but its build ID is a string of hex digits */
};

/*
 * Takes @elf_fd. If the DWARF cannot be unpacked, that is a notice and the names still come.
 * Fails as unpack() does.
 */
struct debug_file *debug_file_open(struct symbol_run *run, int elf_fd, const char *path,
                                   const struct file_identity *expected, bool with_dwarf,
                                   GError **error);
void debug_file_close(struct debug_file *file);
AUTOPTR_DEFINE(debug_file, debug_file_close)

/* Without waiting for a file server. (uid_t)-1 if unknown. */
uid_t file_owner(int fd);
/* Cuts an untrusted ID at its first character that is no hex digit, and zeroes the rest. */
struct build_id build_id_clean(const char *hex, size_t max_length);
