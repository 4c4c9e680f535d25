#include "base/output.h"

#include <criterion/criterion.h>
#include <fcntl.h>
#include <sys/stat.h>

static char *folder;

static void enter_folder(void)
{
    /* Under sudo, outputs are made as a user who cannot write in our folder. */
    g_unsetenv("SUDO_UID");
    g_unsetenv("PKEXEC_UID");
    g_unsetenv("DOAS_USER");
    folder = g_dir_make_tmp("unspool-output-XXXXXX", NULL);
    cr_assert_eq(chdir(folder), 0);
    cr_assert(g_file_set_contents("file", "earlier", -1, NULL));
}

static void leave_folder(void)
{
    unlink("file");
    unlink("other");
    rmdir(folder);
}

TestSuite(output, .init = enter_folder, .fini = leave_folder);

static void expect_file(const char *wanted)
{
    g_autofree char *text = NULL;
    g_file_get_contents("file", &text, NULL, NULL);
    cr_expect_str_eq(text, wanted);
}

static struct output *write_to(const char *path)
{
    struct output *output = output_open(path, 0600, NULL);
    cr_assert(output);
    fputs("new", output_stream(output));
    fflush(output_stream(output));
    return output;
}

Test(output, an_earlier_file_is_untouched_until_the_commit)
{
    output_close(write_to("file"));
    autoptr(output) output = write_to("file");
    expect_file("earlier");
    cr_assert(output_commit(output, NULL));
    expect_file("new");
    struct stat file;
    cr_expect(stat("file", &file) == 0 && (file.st_mode & 0777) == 0600);
}

Test(output, our_own_link_is_written_through)
{
    cr_assert_eq(symlink("file", "other"), 0);
    autoptr(output) output = write_to("other");
    cr_assert(output_commit(output, NULL));
    expect_file("new");
    cr_expect(g_file_test("other", G_FILE_TEST_IS_SYMLINK));
}

Test(output, a_fifo_is_written_in_place)
{
    cr_assert_eq(mkfifo("other", 0600), 0);
    autofd int reader = open("other", O_RDONLY | O_NONBLOCK);
    autoptr(output) output = write_to("other");
    cr_assert(output_commit(output, NULL));
    char text[8] = "";
    cr_expect_eq(read(reader, text, sizeof(text) - 1), 3);
    cr_expect_str_eq(text, "new");
}

Test(output, a_write_error_fails_the_commit)
{
    g_autoptr(GError) error = NULL;
    autoptr(output) output = write_to("/dev/full");
    cr_assert_not(output_commit(output, &error));
    cr_expect_str_eq(error->message, "cannot write /dev/full: No space left on device");
}
