/* A made-up /proc and cgroup mounts, so that both versions are covered on any machine. */
#include "base/memory.h"

#include <criterion/criterion.h>
#include <ftw.h>
#include <glib.h>
#include <stdio.h>

static char *root;

static void put(const char *name, const char *text)
{
    g_autofree char *path = g_build_filename(root, name, NULL);
    g_autofree char *folder = g_path_get_dirname(path);
    g_mkdir_with_parents(folder, 0700);
    cr_assert(g_file_set_contents_full(path, text, -1, G_FILE_SET_CONTENTS_NONE, 0600, NULL));
}

static void set_up(void)
{
    root = g_dir_make_tmp(NULL, NULL);
    put("proc/meminfo", "MemTotal:  900 kB\nMemAvailable:     100 kB\n");
}

static int remove_entry(const char *path, G_GNUC_UNUSED const struct stat *status,
                        G_GNUC_UNUSED int kind, G_GNUC_UNUSED struct FTW *place)
{
    return remove(path);
}

static void tear_down(void)
{
    nftw(root, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
    g_free(root);
}

TestSuite(memory, .init = set_up, .fini = tear_down);

Test(memory, version_2_leaves_the_least_of_any_ancestor_and_the_machine)
{
    put("proc/self/cgroup", "0::/a/b\n");
    put("proc/self/mountinfo", "30 1 0:26 / /c\\040g rw shared:4 - cgroup2 cgroup2 rw\n");
    put("c g/a/b/memory.max", "max\n");
    cr_assert_eq(memory_room_bytes_under(root), 100 << 10);

    put("c g/a/memory.max", "9000\n");
    put("c g/a/memory.current", "5000\n");
    put("c g/a/memory.stat", "anon 1\ninactive_file 200\nactive_file 30\n");
    cr_assert_eq(memory_room_bytes_under(root), 9000 - 5000 + 230);

    put("c g/a/b/memory.high", "1000\n");
    put("c g/a/b/memory.current", "1500\n");
    cr_assert_eq(memory_room_bytes_under(root), 0);
}

Test(memory, version_1_in_a_container_counts_the_ancestors_that_it_cannot_see)
{
    put("proc/self/cgroup", "5:pids:/other\n4:cpu,memory:/docker/x\n0::/\n");
    put("proc/self/mountinfo", "30 1 0:26 /docker/x /m rw - cgroup cgroup rw,cpu,memory\n");
    put("m/memory.limit_in_bytes", "9223372036854771712\n");
    put("m/memory.usage_in_bytes", "5000\n");
    put("m/memory.stat", "cache 9\nhierarchical_memory_limit 8000\ntotal_active_file 40\n");
    cr_assert_eq(memory_room_bytes_under(root), 8000 - 5000 + 40);
}
