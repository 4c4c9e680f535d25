/* The state folder, and the progress of uploads through it. */
#include "agent/history/range.h"
#include "agent/uploads/upload_queue.h"
#include "base/times.h"

#include <criterion/criterion.h>
#include <ftw.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/stat.h>

#define START_MS INT64_C(1798891200000)

static char *folder;
static struct history *history;
static struct retention retention = {DAY_MS, 1 << 30};

static void reopen(void)
{
    g_clear_pointer(&history, history_close);
    history = history_open(folder, NULL);
    cr_assert(history);
}

static void set_up(void)
{
    folder = g_dir_make_tmp("unspool-history-XXXXXX", NULL);
    reopen();
}

static int remove_entry(const char *path, G_GNUC_UNUSED const struct stat *status,
                        G_GNUC_UNUSED int type, G_GNUC_UNUSED struct FTW *walk)
{
    return remove(path);
}

static void tear_down(void)
{
    nftw(folder, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

TestSuite(history, .init = set_up, .fini = tear_down);

static struct profile *minute_from(int64_t start_ms)
{
    struct profile *profile = profile_new();
    profile->type = profile_intern(profile, "cpu");
    profile->unit = profile_intern(profile, "nanoseconds");
    profile->start_ns = start_ms * MILLISECOND_NS;
    profile->duration_ns = MINUTE_MS * MILLISECOND_NS;
    return profile;
}

static bool save(int64_t start_ms)
{
    autoptr(profile) profile = minute_from(start_ms);
    return history_save(history, profile, &retention, NULL);
}

static void save_minutes(int count)
{
    for (int i = 0; i < count; i++)
        cr_assert(save(START_MS + i * MINUTE_MS));
}

static void expect_on_disk(uint64_t first, uint64_t last)
{
    g_autoptr(GArray) intervals = intervals_list(folder, NULL);
    cr_assert_eq(intervals->len, last - first + 1);
    for (unsigned i = 0; i < intervals->len; i++)
        cr_expect_eq(g_array_index(intervals, struct interval, i).sequence, first + i);
}

Test(history, keeps_the_span_that_retention_asks_for)
{
    retention.age_ms = 3 * MINUTE_MS;
    save_minutes(5);
    expect_on_disk(3, 5);
}

Test(history, keeps_the_newest_that_fit_the_size)
{
    save_minutes(4);
    reopen();
    retention.bytes = 2 * UINT64_C(4096);
    save_minutes(1);
    expect_on_disk(4, 5);
}

Test(history, jumps_of_the_clock_neither_expire_nor_overwrite)
{
    retention.age_ms = 6 * MINUTE_MS;
    int64_t starts_ms[] = {START_MS, START_MS, START_MS + 3650 * DAY_MS, 0, START_MS, START_MS};
    for (size_t i = 0; i < G_N_ELEMENTS(starts_ms); i++) {
        cr_assert(save(starts_ms[i]));
        reopen();
    }
    expect_on_disk(1, 6);
    save_minutes(3);
    expect_on_disk(4, 9);
}

Test(history, intervals_that_cannot_be_written_wait_and_nothing_is_deleted)
{
    retention.age_ms = 3 * MINUTE_MS;
    save_minutes(3);
    struct rlimit usual;
    getrlimit(RLIMIT_FSIZE, &usual);
    signal(SIGXFSZ, SIG_IGN);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){10, usual.rlim_max});
    bool saved[] = {save(START_MS), save(START_MS)};
    setrlimit(RLIMIT_FSIZE, &usual);
    cr_expect(!saved[0] && !saved[1]);
    expect_on_disk(1, 3);
    save_minutes(1);
    expect_on_disk(4, 6);
}

Test(history, a_draft_outlives_a_crash_but_is_not_an_interval)
{
    save_minutes(1);
    autoptr(profile) unnamed = minute_from(START_MS + HOUR_MS);
    history_save_draft(history, unnamed);
    reopen();
    expect_on_disk(1, 1);
    autoptr(profile) draft = history_recover_draft(history);
    cr_assert(draft);
    cr_expect_eq(draft->start_ns, unnamed->start_ns);
    cr_assert(history_save(history, draft, &retention, NULL));
    reopen();
    cr_expect_null(history_recover_draft(history));
    expect_on_disk(1, 2);
}

Test(history, clears_half_written_files_and_spares_strangers)
{
    g_autofree char *path = interval_path(folder, &(struct interval){.sequence = 7});
    g_autofree char *half = g_strconcat(path, ".X1Y2Z3", NULL);
    g_autofree char *backup = g_strconcat(path, ".backup", NULL);
    cr_assert(g_file_set_contents(half, "", 0, NULL) && g_file_set_contents(backup, "", 0, NULL));
    reopen();
    cr_expect_neq(access(half, F_OK), 0);
    cr_expect_eq(access(backup, F_OK), 0);
}

static void expect_refusal(const char *cause)
{
    g_autoptr(GError) error = NULL;
    cr_assert_null(history_open(folder, &error));
    cr_expect(strstr(error->message, cause), "%s", error->message);
}

Test(history, refuses_a_folder_that_is_in_use_newer_or_open_to_all)
{
    expect_refusal("another agent");
    g_clear_pointer(&history, history_close);
    g_autofree char *version = g_build_filename(folder, "version", NULL);
    g_file_set_contents(version, "2\n", -1, NULL);
    expect_refusal("later release");
    chmod(folder, 0777);
    expect_refusal("another user");
    if (chmod(folder, 0770) == 0 && chown(folder, (uid_t)-1, getegid() + 12345) == 0)
        expect_refusal("another user");
}

Test(history, a_folder_that_was_removed_is_locked_again)
{
    tear_down();
    cr_assert(save(START_MS));
    expect_refusal("another agent");
}

Test(history, ranges_that_meet_share_no_interval)
{
    save_minutes(10);
    g_autoptr(GArray) all = intervals_list(folder, NULL);
    for (int64_t cut_ms = MINUTE_MS; cut_ms < 9 * MINUTE_MS; cut_ms += 7500) {
        g_autoptr(GArray) before = range_select(all, INT64_MIN, START_MS + cut_ms);
        g_autoptr(GArray) after = range_select(all, START_MS + cut_ms, INT64_MAX);
        cr_expect_eq(before->len + after->len, 10);
    }
    g_autoptr(GArray) instant = range_select(all, START_MS + 61000, START_MS + 62000);
    cr_assert_eq(instant->len, 1);
    cr_expect_eq(g_array_index(instant, struct interval, 0).sequence, 2);
}

#define INTERVALS 12
#define SAMPLES 100

/* A server that takes at most 30 samples at once, is often down, and chokes on interval 3. */
static enum reply_kind reply_to(GRand *random, const struct queue_entry *entry, uint32_t count)
{
    if (g_rand_int_range(random, 0, 4) == 0)
        return g_rand_boolean(random) ? REPLY_UNAVAILABLE : REPLY_SERVER_ERROR;
    if (count > 30)
        return REPLY_TOO_LARGE;
    return entry->sequence == 3 ? REPLY_SERVER_ERROR : REPLY_ACCEPTED;
}

static void restart(struct upload_queue *queue)
{
    g_autofree char *text = upload_queue_format(queue);
    upload_queue_clear(queue);
    cr_assert(upload_queue_init(queue, text, 0));
}

Test(history, every_sample_goes_once_through_outages_limits_restarts_and_a_bad_interval)
{
    save_minutes(INTERVALS);
    for (guint32 seed = 0; seed < 50; seed++) {
        g_autoptr(GRand) random = g_rand_new_with_seed(seed);
        uint32_t delivered[INTERVALS + 1] = {0};
        struct upload_queue queue;
        upload_queue_init(&queue, NULL, 1);
        struct interval interval;
        uint64_t expired = 0;
        struct queue_entry *entry;
        for (int i = 0;
             i < 1000 && (entry = upload_queue_next(&queue, history, &interval, &expired)); i++) {
            uint32_t count = MIN(queue.max_samples, SAMPLES - entry->samples_done);
            enum reply_kind reply = reply_to(random, entry, count);
            if (reply == REPLY_ACCEPTED) {
                cr_assert_eq(entry->samples_done, delivered[interval.sequence]);
                delivered[interval.sequence] += count;
            }
            upload_queue_update(&queue, entry, reply, count, SAMPLES);
            if (g_rand_int_range(random, 0, 50) == 0)
                restart(&queue);
        }
        for (int sequence = 1; sequence <= INTERVALS; sequence++)
            cr_expect_eq(delivered[sequence], sequence == 3 ? 0 : SAMPLES, "seed %u, interval %d",
                         seed, sequence);
        upload_queue_clear(&queue);
    }
}

Test(history, no_answer_gives_anything_up_while_the_store_takes_nothing_and_expiry_is_counted)
{
    save_minutes(6);
    struct upload_queue queue;
    upload_queue_init(&queue, NULL, 1);
    struct interval interval;
    uint64_t expired = 0;
    upload_queue_update(&queue, upload_queue_next(&queue, history, &interval, &expired),
                        REPLY_ACCEPTED, 1, 1);
    for (int i = 0; i < 500; i++) {
        struct queue_entry *entry = upload_queue_next(&queue, history, &interval, &expired);
        enum reply_kind reply = REPLY_TOO_LARGE + i % (REPLY_UNAVAILABLE - REPLY_TOO_LARGE + 1);
        cr_assert_neq(upload_queue_update(&queue, entry, reply, 1, 1), REPLY_REJECTED);
        if (i % 50 == 0)
            restart(&queue);
    }
    retention.age_ms = 4 * MINUTE_MS;
    save_minutes(1);
    int delivered = 0;
    for (struct queue_entry *entry;
         (entry = upload_queue_next(&queue, history, &interval, &expired));)
        delivered += upload_queue_update(&queue, entry, REPLY_ACCEPTED, 1, 1) == REPLY_ACCEPTED;
    cr_expect_eq(delivered, 4);
    cr_expect_eq(expired, 2);
    upload_queue_clear(&queue);
}

Test(history, intervals_that_are_too_old_cost_two_requests_each_and_no_pause)
{
    const unsigned too_old = 40, fresh = 5;
    save_minutes((int)(too_old + fresh));
    struct upload_queue queue;
    upload_queue_init(&queue, NULL, 1);
    struct interval interval;
    uint64_t expired = 0;
    unsigned requests = 0, last_fresh = 0;
    for (struct queue_entry *entry;
         (entry = upload_queue_next(&queue, history, &interval, &expired));) {
        cr_assert_not(upload_queue_is_stuck(&queue, history));
        bool is_fresh = interval.sequence > too_old;
        upload_queue_update(&queue, entry, is_fresh ? REPLY_ACCEPTED : REPLY_OUT_OF_DATE, 1, 1);
        last_fresh = is_fresh ? requests : last_fresh;
        requests++;
    }
    cr_expect_eq(requests, 2 * too_old + fresh);
    cr_expect_lt(last_fresh, too_old + 2 * fresh);
    upload_queue_clear(&queue);
}
