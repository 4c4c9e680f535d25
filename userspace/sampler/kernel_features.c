#include "sampler/kernel_features.h"

#include "base/scope.h"

#include <bpf/btf.h>
#include <bpf/libbpf.h>
#include <stdlib.h>
#include <string.h>
#include <sys/utsname.h>

AUTOPTR_DEFINE(btf, btf__free)

struct kernel_release kernel_release_read(void)
{
    struct kernel_release names = {0};
    struct utsname system;
    uname(&system);
    g_strlcpy(names.release, system.release, sizeof(names.release));
    g_strlcpy(names.version, system.version, sizeof(names.version));
    g_autofree char *signature = NULL;
    if (g_file_get_contents("/proc/version_signature", &signature, NULL, NULL))
        g_strlcpy(names.version_signature, signature, sizeof(names.version_signature));
    return names;
}

/* Debian and Ubuntu hold `uname -r` at X.Y.0, and give the real patch level elsewhere. */
static const char *upstream_version(const struct kernel_release *names)
{
    const char *debian = strstr(names->version, " Debian ");
    const char *ubuntu = strrchr(names->version_signature, ' ');
    const char *package = debian ? debian + strlen(" Debian ") : "";
    size_t digits = strspn(package, "0123456789");
    /* A package's version may start with an epoch: 1:6.12.47. */
    if (digits)
        return package[digits] == ':' ? package + digits + 1 : package;
    return ubuntu ? ubuntu + 1 : names->release;
}

unsigned kernel_version(const struct kernel_release *names)
{
    unsigned numbers[3] = {0};
    char *next = (char *)upstream_version(names);
    for (int i = 0; i < 3 && (i == 0 || *next++ == '.'); i++)
        numbers[i] = (unsigned)strtoul(next, &next, 10);
    return LINUX(numbers[0], numbers[1], numbers[2]);
}

static struct btf *read_btf(void)
{
    libbpf_print_fn_t print = libbpf_set_print(NULL);
    struct btf *btf = btf__parse_raw("/sys/kernel/btf/vmlinux");
    libbpf_set_print(print);
    return btf;
}

/* NOLINTNEXTLINE(misc-no-recursion): it goes as deep as the kernel nests unnamed members */
static bool has_field(const struct btf *btf, int id, const char *field)
{
    const struct btf_type *type = id > 0 ? btf__type_by_id(btf, (uint32_t)id) : NULL;
    for (int i = 0; type && btf_is_composite(type) && i < btf_vlen(type); i++) {
        const struct btf_member *member = &btf_members(type)[i];
        if (member->name_off ? g_str_equal(btf__name_by_offset(btf, member->name_off), field)
                             : has_field(btf, (int)member->type, field))
            return true;
    }
    return false;
}

void kernel_missing_features(char *missing, size_t size)
{
    /* One for each release that brought something that we use, from 5.13 on. */
    static const char *const helpers[] = {
        "bpf_snprintf", "bpf_task_pt_regs",        "bpf_kallsyms_lookup_name",
        "bpf_loop",     "bpf_copy_from_user_task", "bpf_ringbuf_reserve_dynptr",
    };
    *missing = '\0';
    autoptr(btf) btf = read_btf();
    if (!btf)
        return;
    g_autoptr(GString) list = g_string_new(NULL);
    for (size_t i = 0; i < G_N_ELEMENTS(helpers); i++) {
        /* A helper's definition makes this type. Its number can be there without it. */
        g_autofree char *type = g_strconcat("btf_", helpers[i], NULL);
        if (btf__find_by_name_kind(btf, type, BTF_KIND_TYPEDEF) < 0)
            g_string_append_printf(list, ", %s", helpers[i]);
    }
    if (!has_field(btf, btf__find_by_name_kind(btf, "mm_struct", BTF_KIND_STRUCT), "mm_mt"))
        g_string_append(list, ", the maple tree");
    if (list->len)
        g_strlcpy(missing, list->str + strlen(", "), size);
}

bool kernel_has_backported_return_probes(void)
{
    struct kernel_release names = kernel_release_read();
    autoptr(btf) btf = kernel_version(&names) < LINUX(6, 11, 0) ? read_btf() : NULL;
    /* The two are one function, and either name may be the one that BTF keeps. */
    return btf && (btf__find_by_name_kind(btf, "__x64_sys_uretprobe", BTF_KIND_FUNC) > 0 ||
                   btf__find_by_name_kind(btf, "__do_sys_uretprobe", BTF_KIND_FUNC) > 0);
}
