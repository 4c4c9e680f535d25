#include "binaries/binary.h"
#include "binaries/cache_trim.h"
#include "binaries/growing_table.h"
#include "binaries/guarded.h"
#include "binaries/parser.h"
#include "binaries/snapshot.h"
#include "tables/table.h"

#include <criterion/criterion.h>
#include <fcntl.h>
#include <ftw.h>
#include <sys/stat.h>
#include <utime.h>

static char *folder;
static struct binary_store *store;

static void copy_file(const char *source, const char *path)
{
    g_autofree char *bytes = NULL;
    size_t size;
    cr_assert(g_file_get_contents(source, &bytes, &size, NULL));
    cr_assert(g_file_set_contents_full(path, bytes, (gssize)size, 0, 0644, NULL));
}

static void copy_self(const char *path)
{
    copy_file("/proc/self/exe", path);
}

static void set_up(void)
{
    cr_assert(workers_init(NULL));
    folder = g_dir_make_tmp("unspool-binary-XXXXXX", NULL);
    cr_assert_eq(chdir(folder), 0);
    store = binary_store_open("cache");
    copy_self("app");
}

static int remove_entry(const char *path, G_GNUC_UNUSED const struct stat *status,
                        G_GNUC_UNUSED int type, G_GNUC_UNUSED struct FTW *position)
{
    return remove(path);
}

static void tear_down(void)
{
    nftw(folder, remove_entry, 4, FTW_DEPTH | FTW_PHYS);
}

TestSuite(binary, .init = set_up, .fini = tear_down);

static void *load(void *path)
{
    autofd int fd = open(path, O_RDONLY);
    return binary_load_fd(store, fd, path, NULL);
}

static unsigned count_descriptors(void)
{
    g_autoptr(GDir) listing = g_dir_open("/proc/self/fd", 0, NULL);
    unsigned count = 0;
    while (g_dir_read_name(listing))
        count++;
    return count;
}

Test(binary, copies_loaded_at_once_are_one_binary_that_is_built_once_and_holds_no_descriptor)
{
    copy_self("copy");
    unsigned descriptors = count_descriptors();
    GThread *threads[4];
    for (size_t i = 0; i < G_N_ELEMENTS(threads); i++)
        threads[i] = g_thread_new("load", load, i % 2 ? "app" : "copy");
    struct binary *first = g_thread_join(threads[0]);
    cr_assert(first);
    for (size_t i = 1; i < G_N_ELEMENTS(threads); i++)
        cr_assert_eq(g_thread_join(threads[i]), first);
    cr_assert_eq(binary_store_totals(store).tables_built, 1);
    cr_assert_eq(count_descriptors(), descriptors);
}

Test(binary, its_names_outlive_its_file_its_store_and_the_cache)
{
    autoptr(binary) binary = load("app");
    binary_store_close(store);
    tear_down();
    autofd int names = binary_open_names(binary, NULL);
    g_autoptr(GMappedFile) mapped = g_mapped_file_new_from_fd(names, false, NULL);
    cr_assert(memmem(g_mapped_file_get_contents(mapped), g_mapped_file_get_length(mapped),
                     "binary_open_names", sizeof("binary_open_names")));
}

Test(binary, only_an_unchanged_copy_is_reopened)
{
    copy_self("copy");
    autoptr(binary) binary = load("app");
    binary_unref(load("copy"));
    cr_assert_eq(truncate("app", 5000), 0);
    guardedfd int fd = binary_open_file(binary);
    cr_assert_gt(lseek(fd, 0, SEEK_END), 5000);
    unlink("copy");
    cr_assert_eq(binary_open_file(binary), -1);
}

Test(binary, a_file_that_changes_after_its_digest_gives_nothing_to_store_under_that_digest)
{
    autofd int fd = open("app", O_RDONLY);
    struct identity identity;
    autoptr(channel) parser = parser_start(fd, &(struct cache_secret){{1}}, false, &identity, NULL);
    g_autofree char *bytes = NULL;
    size_t size;
    cr_assert(parser && g_file_get_contents("app", &bytes, &size, NULL));
    const char *build_id = memmem(bytes, size, identity.build_id, identity.build_id_size);
    autofd int writer = open("app", O_WRONLY);
    cr_assert_eq(pwrite(writer, "else", 4, build_id - bytes), 4);

    g_autoptr(GError) error = NULL;
    cr_assert_null(parser_build(parser, PRODUCT_TABLE, &error));
    cr_assert_str_eq(error->message, "the file changed while it was read");
}

Test(binary, a_file_truncated_while_it_is_read_fails_with_a_reason)
{
    autofd int fd = open("app", O_RDONLY);
    struct identity identity;
    autoptr(channel) parser = parser_start(fd, &(struct cache_secret){{1}}, false, &identity, NULL);
    cr_assert(parser && truncate("app", 5000) == 0);
    g_autoptr(GError) error = NULL;
    cr_assert_null(parser_build(parser, PRODUCT_TABLE, &error));
    cr_assert_str_eq(error->message, "the file changed while it was read");
}

Test(binary, reopening_the_cache_does_not_list_its_folder_again)
{
    const char *abandoned = "cache/00000000000000000000000000000000." CACHE_DRAFT_KIND;
    g_autoptr(GBytes) bytes = g_bytes_new_static("x", 1);
    for (int turn = 0; turn < 2; turn++) {
        cr_assert(g_file_set_contents(abandoned, "", 0, NULL));
        cr_assert_eq(utime(abandoned, &(struct utimbuf){1, 1}), 0);
        autoptr(cache) cache = cache_open("cache");
        g_bytes_unref(cache_save(cache, (XXH128_hash_t){0}, "names", bytes));
        cr_assert_eq(access(abandoned, F_OK) == 0, turn > 0);
    }
}

Test(binary, a_snapshot_keeps_the_bytes_that_were_read)
{
    autofd int fd = open("app", O_RDWR);
    const volatile char *view = snapshot_map(fd, (size_t)lseek(fd, 0, SEEK_END), NULL);
    cr_assert_eq(view[1], 'E');
    cr_assert_eq(pwrite(fd, "x", 1, 1), 1);
    cr_assert_eq(view[1], 'E');
}

Test(binary, a_guarded_open_stays_inside_its_root_and_opens_only_ordinary_files)
{
    cr_assert(symlink("/app", "absolute") == 0 && symlink("../../etc/passwd", "climbing") == 0);
    cr_assert_eq(mkfifo("fifo", 0600), 0);
    guardedfd int inside = guarded_open(folder, "/absolute", 0);
    cr_assert_geq(inside, 0);
    cr_assert(guarded_open(folder, "/climbing", 0) < 0 && errno == ENOENT);
    static const char *const refused[] = {"fifo", "cache", "/dev/null", "/proc/version"};
    for (size_t i = 0; i < G_N_ELEMENTS(refused); i++)
        cr_assert(guarded_open(NULL, refused[i], 0) < 0 && errno == EINVAL, "%s", refused[i]);
}

static enum rule_kind kind_at(const struct binary *binary, uint32_t file_offset)
{
    g_autoptr(GBytes) table = binary_newest_table(binary);
    return table_rule(table_of_bytes(table), file_offset).kind;
}

Test(binary, inference_ends_when_the_file_goes_and_only_what_was_inferred_is_kept)
{
    if (g_getenv("UNSPOOL_GUEST"))
        cr_skip_test("it copies and digests megabytes, which is slow in a guest");
    g_autofree char *self = g_file_read_link("/proc/self/exe", NULL);
    g_autofree char *vast = g_canonicalize_filename("../tests/programs/shapes_vast", self);
    const uint32_t first = 1 << 20, second = 3 << 20; /* each is a `ret` in its ballast */
    copy_file(vast, "vast");
    struct binary *binary = load("vast");
    cr_assert_eq(kind_at(binary, first), RULE_UNREAD);
    binary_infer(binary, &first, 1);
    unlink("vast");
    binary_infer(binary, &second, 1);
    cr_assert_eq(kind_at(binary, first), RULE_OFFSET);
    cr_assert_eq(kind_at(binary, second), RULE_NONE);
    binary_unref(binary);

    copy_file(vast, "vast");
    binary = load("vast");
    cr_assert_eq(kind_at(binary, first), RULE_OFFSET);
    cr_assert_eq(kind_at(binary, second), RULE_UNREAD);
    binary_unref(binary);
}
