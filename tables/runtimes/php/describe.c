/* Recognises PHP, as a program or as libphp, and chooses its offsets. */
#include "tables/builder/sources.h"
#include "tables/quick_rule.h"
#include "tables/runtimes/cold_part.h"
#include "tables/runtimes/interface.h"
#include "tables/runtimes/php/layout.h"

#include <stdio.h>

/* With reserved registers the loop holds the commonest handlers. Without, it only calls them. */
#define SMALLEST_THREADED_LOOP_BYTES 4096

static const struct version {
    const char *api, *prefix;
    struct php_offsets offsets;
} versions[] = {
#define X(api, major, minor, ...) {#api, #major "." #minor ".", {__VA_ARGS__}},
    PHP_VERSIONS(X)
#undef X
};

static struct span text_span(const char *text)
{
    return (struct span){(const uint8_t *)text, strlen(text)};
}

/* "8.2.7", from the header that PHP adds to its responses. */
static char *find_release(const struct image *image)
{
    struct span header = SPAN("X-Powered-By: PHP/");
    struct span rest = span_from(image->file, span_find(image->file, header) + header.size);
    size_t size = 0;
    while (size < MIN(rest.size, 12) &&
           (g_ascii_isdigit(rest.bytes[size]) || rest.bytes[size] == '.'))
        size++;
    return g_strndup(size ? (const char *)rest.bytes : "", size);
}

/* An extension loads only if its build ID is the same, so that fixes every layout that we read. */
static const struct version *find_version(const struct image *image, const char *release)
{
    for (size_t i = 0; i < G_N_ELEMENTS(versions); i++) {
        g_autofree char *text = g_strdup_printf("API%s,NTS", versions[i].api);
        struct span build_id = text_span(text);
        build_id.size++; /* a debug build's goes on */
        if (g_str_has_prefix(release, versions[i].prefix))
            return span_find(image->file, build_id) < image->file.size ? &versions[i] : NULL;
    }
    return NULL;
}

/* The JIT's code is jumped to from the loop, and uses its frame with at most a little added. */
static void describe_jit(const struct image *image, struct export loop,
                         struct runtime_descriptor *descriptor)
{
    __attribute__((cleanup(rows_clear))) struct row_set rows;
    rows_init(&rows, image, arch_of(image));
    source_eh_frame(&rows);
    rows_end_source(&rows);
    /* A handler's rule. Only the prologue and the one epilogue have a smaller frame. */
    struct unwind_rule rule = *rows_rule_at(&rows, loop.elf_vaddr + loop.size / 2);
    struct unwind_rule other = *rows_rule_at(&rows, loop.elf_vaddr + loop.size / 4);
    if (other.cfa_offset > rule.cfa_offset)
        rule = other;
    if (!rows.arch || rule.kind != RULE_OFFSET || place_kind(rule.places[SLOT_FP]) != PLACE_AT_CFA)
        return;

    /* Or the rules would now and then seem to fit the code that PCRE generates. */
    static const char *const callers[] = {"zend_call_function", "zend_execute",
                                          "zend_generator_resume"};
    for (size_t i = 0; i < G_N_ELEMENTS(callers); i++) {
        struct export caller = image_export(image, callers[i]);
        descriptor->generated_callers[i] = image_code_range(image, caller.elf_vaddr, caller.size);
    }

    int32_t fp_bytes = (int32_t)(-8 * place_operand(rule.places[SLOT_FP]));
    /* The JIT leaves the frame pointer alone if the loop has one, as it always has on arm64. */
    if (image->machine == EM_AARCH64 || rule.cfa_reg == rows.arch->slot_regs[SLOT_FP]) {
        descriptor->generated_rules[0] = quick_make(true, fp_bytes, fp_bytes);
        return;
    }
    /* In a function; in a stub that it called; entering that; and leaving a trace. */
    static const int32_t added_bytes[] = {0, 16, 8, 256};
    for (size_t i = 0; i < G_N_ELEMENTS(added_bytes); i++)
        descriptor->generated_rules[i] =
            quick_make(false, (int32_t)((uint32_t)rule.cfa_offset + added_bytes[i]), fp_bytes);
}

bool php_describe(const struct image *image, struct runtime_descriptor *descriptor)
{
    struct export loop = image_export(image, "execute_ex");
    if (!loop.elf_vaddr || !image_export(image, "zend_call_function").elf_vaddr)
        return false;
    g_autofree char *release = find_release(image);
    bool is_threaded = image_export(image, "executor_globals_id").elf_vaddr;
    snprintf(descriptor->title, sizeof(descriptor->title), "PHP%s%s%s", *release ? " " : "",
             release, is_threaded ? " (ZTS)" : "");

    const struct version *version = find_version(image, release);
    struct export globals = image_export(image, "executor_globals");
    struct export resume = image_export(image, "zend_generator_resume");
    if (!version || !globals.elf_vaddr)
        return true;
    struct php_layout *layout = RUNTIME_LAYOUT(descriptor, struct php_layout);
    *layout = (struct php_layout){
        .globals_vaddr = globals.elf_vaddr,
        .globals_pointer_vaddr = image_got_slot(image, "executor_globals"),
        .loop = {loop.elf_vaddr, loop.size},
        .resume = {resume.elf_vaddr, resume.size},
        .has_registers = loop.size >= SMALLEST_THREADED_LOOP_BYTES,
        .offsets = version->offsets,
    };
    descriptor->flags = RUNTIME_READABLE;
    descriptor->loops[0] = image_code_range(image, loop.elf_vaddr, loop.size);
    descriptor->loops[1] = image_cold_part(image, loop);
    if (layout->has_registers) {
        descriptor->flags |= RUNTIME_GENERATED_IS_LOOP;
        describe_jit(image, loop, descriptor);
    }
    return true;
}
