#include "stacks/cgroup_labels.h"

#include <criterion/criterion.h>

#define ID "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"
#define OTHER_ID "ffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffff"
#define POD "/kubepods.slice/kubepods-burstable.slice/kubepods-burstable-pod1f_2e.slice"

Test(cgroup_labels, a_path_gives_its_unit_and_container)
{
    static const struct {
        const char *path, *unit, *container;
    } cases[] = {
        {"/", "", ""},
        {"/system.slice", "", ""},
        {"/system.slice/nginx.service", "nginx.service", ""},
        {"/system.slice/systemd-udevd.service/udev", "systemd-udevd.service", ""},
        {"/user.slice/user-1000.slice/user@1000.service/app.slice/a.service", "a.service", ""},
        {"/docker/" ID, "", ID},
        {"/system.slice/docker-" ID ".scope", "docker-" ID ".scope", ID},
        {"/system.slice/docker-" ID ".scope/init.scope", "docker-" ID ".scope", ID},
        {"/docker/" OTHER_ID "/docker/" ID, "", ID},
        {"/kubepods/besteffort/pod0c1d-2e/" ID, "", ID},
        {POD "/cri-containerd-" ID ".scope", "cri-containerd-" ID ".scope", ID},
        {POD "/crio-" ID ".scope", "crio-" ID ".scope", ID},
        {POD "/crio-conmon-" ID ".scope", "crio-conmon-" ID ".scope", ""},
        {"/system.slice/containerd.service/pod.slice:cri-containerd:" ID, "containerd.service", ID},
        {"/machine.slice/libpod-" ID ".scope/container", "libpod-" ID ".scope", ID},
        {"/lxc.payload.web/system.slice/cron.service", "", "web"},
        {"/lxc.monitor.web", "", ""},
        {"/lxc/101/ns", "", "101"},
        {"/machine.slice/systemd-nspawn@db.service/payload", "systemd-nspawn@db.service", "db"},
        {"/machine.slice/machine-a\\x2db.scope/payload", "machine-a\\x2db.scope", "a-b"},
        {"/jobs/0" ID, "", ""},
    };
    autoptr(profile) profile = profile_new();
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        struct label labels[CGROUP_LABEL_COUNT];
        cgroup_labels_set(profile, cases[i].path, labels);
        cr_expect_str_eq(profile_string(profile, labels[0].text), cases[i].path);
        cr_expect_str_eq(profile_string(profile, labels[1].text), cases[i].unit, "%s",
                         cases[i].path);
        cr_expect_str_eq(profile_string(profile, labels[2].text), cases[i].container, "%s",
                         cases[i].path);
    }
}
