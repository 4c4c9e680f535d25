#include "stacks/kernel_symbols.h"

#include "kernel_names.skel.h"
#include "stacks/kallsyms.h"
#include "stacks/named_location.h"

#include <bpf/bpf.h>

/* perf's name for the kernel's own image, which other tools know. */
#define CORE_MAPPING "[kernel.kallsyms]"
#define MAX_MODULE_BYTES (256 << 20)

struct kernel_symbols {
    GMutex lock;
    struct kernel_names_bpf *bpf; /* NULL without privileges */
    struct kallsyms *kallsyms;    /* only then, and once needed */
    uint64_t text_start;          /* both 0 if hidden */
    uint64_t text_end;
    GHashTable *noted; /* kernel address to description */
};

/* The core, a module, or all BPF programs. */
struct image {
    uint32_t mapping;
    uint64_t kernel_start; /* 0 if unknown */
};

static bool run(const struct bpf_program *program)
{
    LIBBPF_OPTS(bpf_test_run_opts, options);
    return bpf_prog_test_run_opts(bpf_program__fd(program), &options) == 0;
}

struct kernel_symbols *kernel_symbols_new(void)
{
    struct kernel_symbols *symbols = g_new0(struct kernel_symbols, 1);
    g_mutex_init(&symbols->lock);
    symbols->noted = g_hash_table_new_full(NULL, NULL, NULL, g_free);

    libbpf_print_fn_t print = libbpf_set_print(NULL);
    symbols->bpf = kernel_names_bpf__open_and_load();
    libbpf_set_print(print);
    if (symbols->bpf && run(symbols->bpf->progs.find_text)) {
        symbols->text_start = symbols->bpf->bss->text_start;
        symbols->text_end = symbols->bpf->bss->text_end;
    }
    return symbols;
}

void kernel_symbols_free(struct kernel_symbols *symbols)
{
    kernel_names_bpf__destroy(symbols->bpf);
    g_clear_pointer(&symbols->kallsyms, kallsyms_free);
    g_hash_table_unref(symbols->noted);
    g_mutex_clear(&symbols->lock);
    g_free(symbols);
}

static bool in_core(const struct kernel_symbols *symbols, uint64_t kernel_address)
{
    return kernel_address >= symbols->text_start && kernel_address < symbols->text_end;
}

static char *describe(struct kernel_symbols *symbols, uint64_t kernel_address)
{
    if (symbols->bpf) {
        symbols->bpf->bss->address = kernel_address;
        return run(symbols->bpf->progs.describe) ? g_strdup(symbols->bpf->bss->description) : NULL;
    }
    if (!symbols->kallsyms) {
        char *text = NULL;
        g_file_get_contents("/proc/kallsyms", &text, NULL, NULL);
        symbols->kallsyms = kallsyms_parse(text);
        symbols->text_start = kallsyms_address(symbols->kallsyms, "_stext");
        symbols->text_end = kallsyms_address(symbols->kallsyms, "_etext");
    }
    return kallsyms_describe(symbols->kallsyms, kernel_address);
}

void kernel_symbols_note(struct kernel_symbols *symbols, uint64_t kernel_address)
{
    if (!symbols || !symbols->bpf || in_core(symbols, kernel_address))
        return;
    g_mutex_lock(&symbols->lock);
    g_hash_table_insert(symbols->noted, GSIZE_TO_POINTER(kernel_address),
                        describe(symbols, kernel_address));
    g_mutex_unlock(&symbols->lock);
}

static char *take_description(struct kernel_symbols *symbols, uint64_t kernel_address)
{
    void *description = NULL;
    g_mutex_lock(&symbols->lock);
    if (!g_hash_table_steal_extended(symbols->noted, GSIZE_TO_POINTER(kernel_address), NULL,
                                     &description))
        description = describe(symbols, kernel_address);
    g_mutex_unlock(&symbols->lock);
    return description;
}

static uint64_t module_start(const char *bracketed)
{
    g_autofree char *path = g_strdup_printf("/sys/module/%.*s/sections/.text",
                                            (int)strcspn(bracketed + 1, "]"), bracketed + 1);
    g_autofree char *text = NULL;
    return g_file_get_contents(path, &text, NULL, NULL) ? strtoull(text, NULL, 16) : 0;
}

static const struct image *find_image(GHashTable *images, struct profile *profile, const char *name)
{
    struct image *image = g_hash_table_lookup(images, name);
    if (!image) {
        struct profile_mapping mapping = {.path = profile_intern(profile, name),
                                          .kind = CODE_KERNEL};
        image = g_new(struct image, 1);
        *image = (struct image){profile_add_mapping(profile, &mapping), module_start(name)};
        g_hash_table_insert(images, g_strdup(name), image);
    }
    return image;
}

static uint32_t locate(struct kernel_symbols *symbols, struct profile *profile, GHashTable *images,
                       uint64_t kernel_address)
{
    g_autofree char *name = symbols ? take_description(symbols, kernel_address) : NULL;
    char *plus = name ? strchr(name, '+') : NULL;
    if (!plus)
        return named_location_add_unknown(
            profile, find_image(images, profile, CORE_MAPPING)->mapping, "unknown kernel code");

    *plus = '\0';
    const char *module = strchr(plus + 1, '[');
    bool is_bpf =
        symbols->text_end && !in_core(symbols, kernel_address) && g_str_has_prefix(name, "bpf_");
    const struct image *image =
        find_image(images, profile, module ?: (is_bpf ? "[bpf]" : CORE_MAPPING));

    uint64_t address = named_location_pseudo_address(name) + strtoull(plus + 1, NULL, 16);
    if (in_core(symbols, kernel_address))
        address = kernel_address - symbols->text_start;
    else if (image->kernel_start && kernel_address - image->kernel_start < MAX_MODULE_BYTES)
        address = kernel_address - image->kernel_start;
    return named_location_add(profile, image->mapping, address, name);
}

void kernel_symbols_name(struct kernel_symbols *symbols, struct profile *profile,
                         const uint64_t *kernel_addresses, size_t count, uint32_t *locations)
{
    g_autoptr(GHashTable) images = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    for (size_t i = 0; i < count; i++)
        locations[i] = locate(symbols, profile, images, kernel_addresses[i]);
}
