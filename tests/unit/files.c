/* A frugal sampler's files, which no sample needs: so nothing is loaded, and BPF has no part. */
#include "sampler/files.h"

#include <criterion/criterion.h>

#define TICKS_PER_MINUTE 600
#define MANY (TABLE_SLOTS / 8ULL * 5)

static struct shared_state shared;
static struct program program = {.shared = &shared, .files_fd = -1};

static void report(struct files *files, uint64_t first, uint64_t end)
{
    static struct file_report file = {.path = "/none"};
    for (file.key.inode_address = first; file.key.inode_address < end; file.key.inode_address++)
        files_report(files, &file);
    files_forget_unused(files);
    shared.clock += TICKS_PER_MINUTE;
}

static unsigned count_known(const struct files *files, uint64_t first, uint64_t end)
{
    unsigned count = 0;
    for (uint64_t i = first; i < end; i++)
        count += files_find(files, &(struct file_key){.inode_address = i}) != NULL;
    return count;
}

Test(files, thousands_are_remembered_unloaded_and_more_push_out_the_oldest)
{
    struct codes *codes = codes_new(&program, NULL, NULL);
    struct files *files = files_new(&program, NULL, codes, true, 0, NULL, NULL);
    report(files, 1, 1 + MANY);
    cr_assert_eq(count_known(files, 1, 1 + MANY), MANY);
    cr_assert_eq(files_loading(files), 0);

    report(files, 1 + MANY, 1 + 2 * MANY);
    cr_assert_eq(count_known(files, 1 + MANY, 1 + 2 * MANY), MANY);
    cr_assert_lt(count_known(files, 1, 1 + 2 * MANY), TABLE_SLOTS);

    shared.clock += 10ULL * TICKS_PER_MINUTE;
    files_forget_unused(files);
    cr_assert_eq(count_known(files, 1, 1 + 2 * MANY), 0);
    files_free(files);
    codes_free(codes);
}
