#include "stacks/pod_labels.h"
#include "stacks/labeller.h"
#include "stacks/pod_names.h"

#include <criterion/criterion.h>
#include <glib/gstdio.h>

#define ID "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"
#define OTHER_ID "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcde0"
#define PAUSE_ID "ffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffff"
#define UID "0c1d2e3f-0000-4000-8000-123456789abc"
#define SLICE "kubepods-burstable-pod0c1d2e3f_0000_4000_8000_123456789abc.slice"
#define POD_SLICE "/kubepods.slice/kubepods-burstable.slice/" SLICE
#define LOG "web-0_shop_app-server-" ID ".log"
#define OF_POD "shop web web-0 "
#define OF_CONTAINER OF_POD "app-server"
#define NAMELESS "   "

Test(pod_labels, the_workload_is_the_name_that_was_given_to_the_controller)
{
    static const char *const cases[][2] = {
        {"coredns-5dd5756b68-x7k2p", "coredns"},
        {"api-2-7d4b9c8f5-bcdfg", "api-2"},
        {"kube-proxy-9wq4z", "kube-proxy"},
        {"redis-cache-x7k2p", "redis-cache"},
        {"postgres-0", "postgres"},
        {"kafka-broker-12", "kafka-broker"},
        {"backup-29984510-m4v8t", "backup"},
        {"backup-29984510-3-m4v8t", "backup"},
        {"train-17-m4v8t", "train"},
        {"etcd-ip-10-0-1-23", "etcd"},
        {"kube-scheduler-ip-10-0-1-23.ec2.internal", "kube-scheduler"},
        {"etcd-ip-10-0-1-234", "etcd-ip-10-0-1"},
        {"debug", "debug"},
        {"nginx-proxy", "nginx-proxy"},
        {"x7k2p", "x7k2p"},
        {"a-very-long-name-for-a-deployment-that-does-a-lot-ok-7d4b9x7k2p",
         "a-very-long-name-for-a-deployment-that-does-a-lot-ok"},
        {"a-very-long-name-for-a-cron-job-that-does-many-tasks-29984m4v8t",
         "a-very-long-name-for-a-cron-job-that-does-many-tasks"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autofree char *workload = pod_workload(cases[i][0], "IP-10-0-1-23.lan");
        cr_expect_str_eq(workload, cases[i][1]);
    }
}

Test(pod_labels, a_name_that_kubernetes_would_refuse_is_ignored)
{
    static const char *const names[] = {
        LOG "\n",
        LOG ".1",
        "web_shop-" ID ".log",
        "a_b_c_d-" ID ".log",
        "_shop_app-" ID ".log",
        "web,host=x_shop_app-" ID ".log",
        "web\033[2J_shop_app-" ID ".log",
        "web\xff_shop_app-" ID ".log",
        "web_shop_" ID "-" ID ".log",
        "web_shop_app-0" ID ".log",
    };
    for (size_t i = 0; i < G_N_ELEMENTS(names); i++)
        cr_expect(!pod_names_of_log(names[i], &(struct pod_names){0}), "%s", names[i]);
}

static char *folder;

static void enter_new_folder(void)
{
    folder = g_dir_make_tmp(NULL, NULL);
    cr_assert_eq(chdir(folder), 0);
}

static void remove_folder(void)
{
    g_autoptr(GDir) entries = g_dir_open(".", 0, NULL);
    for (const char *name; (name = g_dir_read_name(entries));)
        g_unlink(name);
    g_rmdir(folder);
}

TestSuite(pod_folder, .init = enter_new_folder, .fini = remove_folder);

static void link_log(void)
{
    cr_assert_eq(symlink("/var/log/pods/shop_web-0_" UID "/app-server/0.log", LOG), 0);
}

/* Takes a profile that has a sample in each of @cgroups, and checks the first one's names. */
static void expect_names(struct pod_labels *pods, const char *expected, const char *const *cgroups)
{
    autoptr(profile) profile = profile_new();
    struct labeller *labeller = labeller_new(profile);
    for (size_t i = 0; cgroups[i]; i++) {
        struct given_label given = {LABEL_CGROUP, .text = cgroups[i]};
        profile_add_sample(
            profile,
            &(struct profile_sample){.labels = labeller_intern(labeller, &given, 1), .count = 1});
    }
    labeller_free(labeller);
    pod_labels_add(pods, profile);
#define TEXT(key) labels_text(profile, profile_sample(profile, 0)->labels, LABEL_##key)
    g_autofree char *names =
        g_strjoin(" ", TEXT(NAMESPACE), TEXT(WORKLOAD), TEXT(POD), TEXT(CONTAINER_NAME), NULL);
    cr_expect_str_eq(names, expected, "%s has '%s'", cgroups[0], names);
    cr_expect_str_eq(TEXT(CGROUP), cgroups[0]);
}

#define EXPECT_NAMES(expected, ...) \
    expect_names(pods, expected, (const char *[]){__VA_ARGS__, NULL})

Test(pod_folder, each_runtime_and_cgroup_driver_has_names)
{
    link_log();
    cr_assert_eq(symlink("nowhere", "victim_bank_db-" OTHER_ID ".log"), 0);
    autoptr(pod_labels) pods = pod_labels_new(folder, "node");
    EXPECT_NAMES(OF_CONTAINER, "/kubepods/burstable/pod" UID "/" ID);
    EXPECT_NAMES(OF_CONTAINER, "/kubepods/pod" UID "/crio-" ID);
    EXPECT_NAMES(OF_CONTAINER, POD_SLICE "/cri-containerd-" ID ".scope");
    EXPECT_NAMES(OF_CONTAINER, POD_SLICE "/crio-" ID ".scope/container");
    EXPECT_NAMES(OF_CONTAINER, "/system.slice/containerd.service/" SLICE ":cri-containerd:" ID);
    EXPECT_NAMES(OF_CONTAINER, "/docker/" OTHER_ID POD_SLICE "/cri-containerd-" ID ".scope");
    EXPECT_NAMES(OF_CONTAINER, "/kubepods/pod" UID "/" ID "/docker/" OTHER_ID);
    EXPECT_NAMES(OF_POD, "/kubepods/pod" UID "/" PAUSE_ID);
    EXPECT_NAMES(OF_POD, POD_SLICE "/cri-containerd-" PAUSE_ID ".scope");
    EXPECT_NAMES(OF_POD, POD_SLICE "/crio-conmon-" ID ".scope");
    EXPECT_NAMES(NAMELESS, "/docker/" PAUSE_ID);
    EXPECT_NAMES(NAMELESS, "/system.slice/kubelet.service");
}

Test(pod_folder, a_pod_that_came_and_went_between_two_profiles_has_names)
{
    autoptr(pod_labels) pods = pod_labels_new(folder, "node");
    link_log();
    g_unlink(LOG);
    EXPECT_NAMES(OF_POD, "/kubepods/pod" UID "/" PAUSE_ID, "/kubepods/pod" UID "/" ID);
    EXPECT_NAMES(OF_CONTAINER, "/kubepods/pod" UID "/" ID);
}

Test(pod_folder, names_are_forgotten_once_neither_listed_nor_sampled)
{
    link_log();
    autoptr(pod_labels) pods = pod_labels_new(folder, "node");
    g_unlink(LOG);
    EXPECT_NAMES(OF_CONTAINER, "/" ID);
    EXPECT_NAMES(NAMELESS, "/");
    EXPECT_NAMES(NAMELESS, "/" ID);
}

Test(pod_folder, a_folder_beyond_the_bound_still_names_what_was_sampled)
{
    enum {
        COUNT = 9000
    };
    link_log();
    for (int i = 0; i < COUNT; i++) {
        g_autofree char *name = g_strdup_printf("a_b_c-%064x.log", i);
        cr_assert_eq(link(LOG, name), 0);
    }
    /* The last to be listed is the one that a full cache would turn away. */
    g_autoptr(GDir) entries = g_dir_open(".", 0, NULL);
    g_autofree char *last = NULL;
    for (const char *name; (name = g_dir_read_name(entries));)
        if (*name == 'a') {
            g_free(last);
            last = g_strdup_printf("/%.64s", strchr(name, '-') + 1);
        }
    autoptr(pod_labels) pods = pod_labels_new(folder, "node");
    EXPECT_NAMES("b a a c", last);
}
