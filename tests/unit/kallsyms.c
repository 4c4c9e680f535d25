#include "stacks/kallsyms.h"

#include <criterion/criterion.h>

static const char listing[] = "ffffffff81000000 T _stext\n"
                              "ffffffff81000100 t schedule\n"
                              "ffffffff81000200 T _etext\n"
                              "ffffffff82000000 D jiffies\n"
                              "ffffffffc0001080 t last\t[ext4]\n"
                              "ffffffffc0001000 t first\t[ext4]\n"
                              "ffffffffc0002000 t bpf_prog_1\t[bpf]\n"
                              "ffffffffc0003000 t bpf_prog_2\t[bpf]\n";

Test(kallsyms, an_address_is_named_only_inside_a_function_with_a_known_end)
{
    autoptr(kallsyms) kallsyms = kallsyms_parse(g_strdup(listing));
    g_autofree char *core = kallsyms_describe(kallsyms, 0xffffffff81000110);
    g_autofree char *module = kallsyms_describe(kallsyms, 0xffffffffc0001004);
    cr_expect_str_eq(core, "schedule+0x10/0x100");
    cr_expect_str_eq(module, "first+0x4/0x80 [ext4]");

    static const uint64_t unknown[] = {0x1000,
                                       0xffffffff81000200,
                                       0xffffffff82000008,
                                       0xffffffffc0001f00,
                                       0xffffffffc0002800,
                                       0xffffffffc0004000};
    for (size_t i = 0; i < G_N_ELEMENTS(unknown); i++)
        cr_expect_null(kallsyms_describe(kallsyms, unknown[i]), "address %zu", i);
}

Test(kallsyms, hidden_addresses_name_nothing)
{
    autoptr(kallsyms) kallsyms =
        kallsyms_parse(g_strdup("0000000000000000 T _stext\n0000000000000000 t schedule\n"));
    cr_expect_eq(kallsyms_address(kallsyms, "_stext"), 0);
    cr_expect_null(kallsyms_describe(kallsyms, 0xffffffff81000110));
}
