#include "binaries/cache.h"

#include <criterion/criterion.h>
#include <fcntl.h>
#include <glib/gstdio.h>
#include <signal.h>
#include <sys/resource.h>

#define ENTRY "00000000000000000000000000000001.table"

static char *folder;
static const XXH128_hash_t key = {.low64 = 1};

static void enter_folder(void)
{
    folder = g_dir_make_tmp("unspool-cache-XXXXXX", NULL);
    cr_assert_eq(chdir(folder), 0);
}

static void remove_folder(void)
{
    g_autoptr(GDir) listing = g_dir_open(".", 0, NULL);
    for (const char *name; (name = g_dir_read_name(listing));)
        unlink(name);
    rmdir(folder);
}

TestSuite(cache, .init = enter_folder, .fini = remove_folder);

static bool save(struct cache *cache, XXH128_hash_t under, size_t size)
{
    g_autoptr(GBytes) bytes = g_bytes_new_take(g_strnfill(size, 'x'), size);
    g_autoptr(GBytes) saved = cache_save(cache, under, "table", bytes);
    cr_assert(!saved || g_bytes_equal(saved, bytes));
    return saved != NULL;
}

static bool has(struct cache *cache, XXH128_hash_t under)
{
    g_autoptr(GBytes) loaded = cache_load(cache, under, "table");
    return loaded != NULL;
}

Test(cache, instances_share_entries_and_the_secret_and_other_users_can_read_neither)
{
    autoptr(cache) first = cache_open(".");
    autoptr(cache) second = cache_open(".");
    cr_assert(save(first, key, 100));
    cr_assert(has(second, key));
    cr_assert_arr_eq(cache_secret(first), cache_secret(second), sizeof(struct cache_secret));
    struct stat entry, secret;
    cr_assert(stat(ENTRY, &entry) == 0 && stat("secret", &secret) == 0);
    cr_assert_eq((entry.st_mode | secret.st_mode) & 077, 0);

    unlink("secret");
    autoptr(cache) third = cache_open(".");
    cr_assert_arr_neq(cache_secret(first), cache_secret(third), sizeof(struct cache_secret));
}

Test(cache, a_change_to_any_byte_or_to_the_length_is_noticed)
{
    autoptr(cache) cache = cache_open(".");
    for (off_t at = 0; at < 64 + 40; at++) {
        cr_assert(save(cache, key, 40));
        autofd int fd = open(ENTRY, O_RDWR);
        char byte;
        cr_assert_eq(pread(fd, &byte, 1, at), 1);
        cr_assert_eq(pwrite(fd, &(char){(char)(byte ^ 4)}, 1, at), 1);
        cr_assert_not(has(cache, key), "byte %ld", at);

        cr_assert(save(cache, key, 40));
        cr_assert_eq(truncate(ENTRY, at), 0);
        cr_assert_not(has(cache, key), "length %ld", at);
    }
}

Test(cache, an_entry_under_another_key_is_foreign)
{
    autoptr(cache) cache = cache_open(".");
    cr_assert(save(cache, (XXH128_hash_t){.low64 = 2}, 40));
    cr_assert_eq(rename("00000000000000000000000000000002.table", ENTRY), 0);
    cr_assert_not(has(cache, key));
}

Test(cache, what_another_user_could_have_written_is_not_trusted)
{
    autoptr(cache) cache = cache_open(".");
    cr_assert(save(cache, key, 40));
    chmod(ENTRY, 0620);
    cr_assert_not(has(cache, key));

    cr_assert(save(cache, key, 40));
    chmod(".", 01777);
    autoptr(cache) open_to_all = cache_open(".");
    cr_assert_not(has(open_to_all, key));
    cr_assert_not(save(open_to_all, key, 40));
    cr_assert_arr_neq(cache_secret(cache), cache_secret(open_to_all), sizeof(struct cache_secret));
}

Test(cache, a_write_that_fails_leaves_nothing)
{
    autoptr(cache) cache = cache_open(".");
    signal(SIGXFSZ, SIG_IGN);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){1 << 20, 1 << 20});
    cr_assert_not(save(cache, key, 2 << 20));
    g_autoptr(GDir) listing = g_dir_open(".", 0, NULL);
    cr_assert_str_eq(g_dir_read_name(listing), "secret");
    cr_assert_null(g_dir_read_name(listing));
}

static void make_old(const char *name, time_t age_seconds)
{
    struct timespec then = {.tv_sec = time(NULL) - age_seconds};
    cr_assert_eq(utimensat(AT_FDCWD, name, (struct timespec[]){then, then}, 0), 0);
}

Test(cache, the_least_recently_used_entries_and_dead_drafts_go_and_nothing_else)
{
    static const char draft[] = "00000000000000000000000000000009.draft";
    static const char stranger[] = "d41d8cd98f00b204e9800998ecf8427e.jpg";
    setenv("UNSPOOL_CACHE_SIZE", "1M", 1);
    autoptr(cache) cache = cache_open(".");
    cr_assert(save(cache, key, 400 << 10) && save(cache, (XXH128_hash_t){.low64 = 2}, 400 << 10));
    cr_assert(g_file_set_contents(draft, "x", 1, NULL) &&
              g_file_set_contents(stranger, "x", 1, NULL));
    make_old(draft, 9000);
    make_old(stranger, 9000);
    make_old(ENTRY, 8000);
    make_old("00000000000000000000000000000002.table", 7000);

    cr_assert(has(cache, key));
    cr_assert(save(cache, (XXH128_hash_t){.low64 = 3}, 400 << 10));
    cr_assert(has(cache, key) && has(cache, (XXH128_hash_t){.low64 = 3}));
    cr_assert_not(has(cache, (XXH128_hash_t){.low64 = 2}));
    cr_assert_neq(access(draft, F_OK), 0);
    cr_assert_eq(access(stranger, F_OK), 0);
}
