/* Files that no sample needs, with no preloading: so nothing is loaded, and BPF has no part. */
#include "sampler/files.h"

#include <criterion/criterion.h>

#define MANY (TABLE_SLOTS / 8ULL * 5)

static struct shared_state shared;
static struct program program = {.shared = &shared, .files_fd = -1};
static struct binary_ids *ids;
static struct files *files;

static void set_up(void)
{
    cr_assert(limits_compute(&(struct sampler_options){.continuous = true},
                             (struct resources){1024 * MIB, 1}, &program.limits, NULL));
    ids = binary_ids_new(TABLE_SLOTS, &shared.clock);
    files = files_new(&program, NULL, ids, NULL, NULL);
}

static void tear_down(void)
{
    files_free(files);
    binary_ids_free(ids);
}

TestSuite(files, .init = set_up, .fini = tear_down);

static void report(uint64_t first, uint64_t end)
{
    static struct file_report file = {.path = "/none"};
    for (file.key.inode_address = first; file.key.inode_address < end; file.key.inode_address++)
        files_report(files, &file);
    files_forget_unused(files);
}

static unsigned count_known(uint64_t first, uint64_t end)
{
    unsigned count = 0;
    for (uint64_t i = first; i < end; i++)
        count += files_find(files, &(struct file_key){.inode_address = i}) != NULL;
    return count;
}

Test(files, thousands_are_remembered_unloaded_and_more_push_out_the_oldest)
{
    report(1, 1 + MANY);
    cr_assert_eq(count_known(1, 1 + MANY), MANY);
    cr_assert_eq(files_loading(files), 0);

    /* Older, but far from expiring. */
    shared.clock++;
    report(1 + MANY, 1 + 2 * MANY);
    cr_assert_eq(count_known(1 + MANY, 1 + 2 * MANY), MANY);
    cr_assert_eq(count_known(1, 1 + MANY), program.limits.files - MANY);
}

Test(files, one_that_no_sample_needs_expires)
{
    report(1, 2);
    shared.clock += program.limits.unloaded_file_ticks;
    files_forget_unused(files);
    cr_assert_eq(count_known(1, 2), 1);
    shared.clock++;
    files_forget_unused(files);
    cr_assert_eq(count_known(1, 2), 0);
}
