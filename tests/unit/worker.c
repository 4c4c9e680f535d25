#include "sandbox/worker.h"

#include <criterion/criterion.h>
#include <fcntl.h>
#include <netdb.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>

static const struct worker_limits parser = {.memory_bytes = 256 << 20, .reply_seconds = 30};

static struct channel *start(worker_main run, const struct worker_limits *limits)
{
    cr_assert(workers_init(NULL));
    struct channel *worker = worker_start(run, limits, NULL);
    cr_assert(worker);
    return worker;
}

static void expect_failure(worker_main run, const struct worker_limits *limits, const char *text)
{
    autoptr(channel) worker = start(run, limits);
    g_autoptr(GError) error = NULL;
    cr_assert_null(channel_receive(worker, 16, NULL, &error));
    cr_assert(strstr(error->message, text), "%s", error->message);
}

static bool echo(struct channel *parent, GError **error)
{
    autofd int fd = -1;
    g_autoptr(GBytes) message = channel_receive(parent, SIZE_MAX, &fd, error);
    return message && channel_send(parent, g_bytes_get_data(message, NULL),
                                   g_bytes_get_size(message), fd, error);
}

Test(worker, messages_and_descriptors_make_the_round_trip)
{
    static const size_t sizes[] = {0, 1, 3 << 20};
    autofd int file = memfd_create("file", 0);
    cr_assert_eq(ftruncate(file, 77), 0);
    for (size_t i = 0; i < G_N_ELEMENTS(sizes); i++) {
        g_autofree char *data = g_malloc(sizes[i] + 1);
        for (size_t at = 0; at < sizes[i]; at++)
            data[at] = (char)(at % 251);
        autoptr(channel) worker = start(echo, &parser);
        cr_assert(channel_send(worker, data, sizes[i], file, NULL));
        autofd int back = -1;
        g_autoptr(GBytes) reply = channel_receive(worker, sizes[i], &back, NULL);
        cr_assert_eq(g_bytes_get_size(reply), sizes[i]);
        cr_assert_eq(memcmp(g_bytes_get_data(reply, NULL), data, sizes[i]), 0);
        cr_assert_eq(lseek(back, 0, SEEK_END), 77);
    }
}

static bool reject(G_GNUC_UNUSED struct channel *parent, GError **error)
{
    error_set(error, UNSPOOL_ERROR_NOT_ELF, "not for me");
    return false;
}

Test(worker, its_error_reaches_a_parent_that_is_still_sending)
{
    autoptr(channel) worker = start(reject, &parser);
    g_autofree char *data = g_malloc0(8 << 20);
    g_autoptr(GError) error = NULL;
    cr_assert_not(channel_send(worker, data, 8 << 20, -1, &error));
    cr_assert(g_error_matches(error, UNSPOOL_ERROR, UNSPOOL_ERROR_NOT_ELF), "%s", error->message);
    cr_assert_str_eq(error->message, "not for me");
}

static bool crash(G_GNUC_UNUSED struct channel *parent, G_GNUC_UNUSED GError **error)
{
    __builtin_trap();
}

Test(worker, a_crash_is_named)
{
    expect_failure(crash, &parser, "died of signal");
}

static bool hang(G_GNUC_UNUSED struct channel *parent, G_GNUC_UNUSED GError **error)
{
    return sleep(1000) == 0;
}

Test(worker, a_hang_times_out)
{
    expect_failure(hang, &(struct worker_limits){.reply_seconds = 1}, "did not answer in 1 s");
}

static bool spin(G_GNUC_UNUSED struct channel *parent, G_GNUC_UNUSED GError **error)
{
    for (volatile bool forever = true; forever;)
        ;
    return false;
}

static bool work_for_half_a_second(struct channel *parent, GError **error)
{
    while (clock() < CLOCKS_PER_SEC / 2)
        ;
    return channel_send(parent, "", 1, -1, error);
}

/* With three others on its CPU, the work takes two seconds. */
Test(worker, time_spent_waiting_for_a_cpu_can_be_allowed_for)
{
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    cr_assert_eq(sched_setaffinity(0, sizeof(one), &one), 0);
    const struct worker_limits patient = {.reply_seconds = 1, .allows_for_load = true};
    struct channel *others[] = {start(spin, &parser), start(spin, &parser), start(spin, &parser)};
    autoptr(channel) worker = start(work_for_half_a_second, &patient);
    g_autoptr(GBytes) answer = channel_receive(worker, 16, NULL, NULL);
    cr_assert(answer);
    for (size_t i = 0; i < G_N_ELEMENTS(others); i++)
        channel_close(others[i]);
    expect_failure(spin, &patient, "did not answer in 1 s");
    expect_failure(hang, &patient, "did not answer in 1 s");
}

static bool hoard(struct channel *parent, GError **error)
{
    return channel_send(parent, g_malloc(1 << 30), 1, -1, error);
}

Test(worker, memory_is_limited)
{
    expect_failure(hoard, &parser, "failed to allocate");
}

static bool ramble(struct channel *parent, GError **error)
{
    return channel_send(parent, (char[17]){0}, 17, -1, error);
}

Test(worker, an_oversized_message_is_refused)
{
    expect_failure(ramble, &parser, "too large");
}

static bool try_the_walls(G_GNUC_UNUSED struct channel *parent, GError **error)
{
    int inherited = 0;
    for (int fd = 4; fd < 100; fd++)
        inherited += fcntl(fd, F_GETFD) >= 0;
    return fail(error, "open %d socket %d fork %d kill %d root %d inherited %d environment %d",
                open("/dev/null", O_RDONLY), socket(AF_INET, SOCK_STREAM, 0), fork(),
                kill(getpid(), 0), geteuid() == 0, inherited, environ != NULL);
}

Test(worker, a_parser_has_no_files_sockets_processes_or_environment)
{
    setenv("https_proxy", "http://127.0.0.1:1", 1);
    expect_failure(try_the_walls, &parser,
                   "open -1 socket -1 fork -1 kill -1 root 0 inherited 0 environment 0");
}

static void *resolve(void *host)
{
    struct addrinfo *found = NULL;
    return getaddrinfo(host, "80", NULL, &found) == 0 ? found : NULL;
}

static bool use_the_network(G_GNUC_UNUSED struct channel *parent, GError **error)
{
    return fail(error, "resolved %d socket %d write %d %s",
                g_thread_join(g_thread_new("resolver", resolve, "localhost")) != NULL,
                socket(AF_INET, SOCK_STREAM, 0) >= 0, open("/dev/null", O_WRONLY),
                getenv("https_proxy"));
}

Test(worker, network_code_has_threads_sockets_and_proxies_but_writes_no_file)
{
    setenv("https_proxy", "http://127.0.0.1:1", 1);
    expect_failure(use_the_network, &(struct worker_limits){.reply_seconds = 30, .network = true},
                   "resolved 1 socket 1 write -1 http://127.0.0.1:1");
}
