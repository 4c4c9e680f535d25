/* Recognises Ruby, and finds what it does not export from the code of what it does. */
#include "tables/arch.h"
#include "tables/cfi/sections.h"
#include "tables/quick_rule.h"
#include "tables/runtimes/exports.h"
#include "tables/runtimes/interface.h"
#include "tables/runtimes/ruby/versions.h"

#include <stdio.h>

/* The function with every instruction's code is several times this, and its neighbours are less. */
#define LEAST_CORE_BYTES 10000
#define MOST_CALLER_BYTES 8192
#define MOST_CALLEES 64

static void read_text(const struct image *image, const char *name, char *text, size_t size)
{
    struct export found = image_export(image, name);
    struct span bytes =
        span_slice(image_bytes(image, found.elf_vaddr), 0, MIN(found.size, size - 1));
    memset(text, 0, size);
    if (bytes.size)
        memcpy(text, bytes.bytes, bytes.size);
}

static const struct ruby_version *read_version(const struct image *image,
                                               struct runtime_descriptor *descriptor)
{
    char text[12];
    read_text(image, "ruby_version", text, sizeof(text));
    text[strspn(text, "0123456789.")] = 0;
    /* A preview, or a build from the repository, has the number of the release to come. */
    struct span patchlevel = image_bytes(image, image_export(image, "ruby_patchlevel").elf_vaddr);
    bool is_release = (int32_t)span_uint(patchlevel, 0, 4) >= 0;
    snprintf(descriptor->title, sizeof(descriptor->title), "Ruby %s%s", text,
             is_release ? "" : "dev");

    for (size_t i = 0; is_release && i < G_N_ELEMENTS(ruby_versions); i++) {
        const struct ruby_version *version = &ruby_versions[i];
        for (unsigned patch = 0; patch <= version->last_patch; patch++) {
            char known[16];
            snprintf(known, sizeof(known), "%u.%u.%u", version->major, version->minor, patch);
            if (strcmp(text, known) == 0)
                return version;
        }
    }
    return NULL;
}

/* By the call frame information, which outlasts the symbols. Empty if no function starts there. */
static struct export function_at(const struct image *image, uint64_t elf_vaddr)
{
    struct cfi_index index;
    uint64_t start, end;
    if (cfi_index_open(&index, image, cfi_find_eh_frame(image)))
        while (cfi_index_next(&index, &start, &end) && start <= elf_vaddr)
            if (start == elf_vaddr)
                return (struct export){.elf_vaddr = start, .size = end - start};
    return (struct export){0};
}

static size_t list_callees(const struct image *image, struct export caller,
                           struct export callees[MOST_CALLEES])
{
    const struct arch *arch = arch_find(image->machine, image->pointer_size);
    if (!arch || caller.size > MOST_CALLER_BYTES)
        return 0;
    struct span code = export_code(image, caller).span;
    size_t count = 0;
    for (size_t at = 0; at < code.size && count < MOST_CALLEES;) {
        struct instruction instruction = arch->decode(span_from(code, at));
        uint64_t target = at + instruction.distance;
        if (instruction.is_direct && instruction.flow != FLOW_BRANCH && target >= code.size)
            callees[count++] = function_at(image, caller.elf_vaddr + target);
        at += instruction.size;
    }
    return count;
}

/* On arm64 from 3.3, all code gets ruby_current_ec by a call of rb_current_ec(). */
static bool find_context(const struct image *image, struct thread_local_place *context)
{
    if (thread_local_find(image, "rb_errinfo", context))
        return true;
    struct export callees[MOST_CALLEES];
    return list_callees(image, image_export(image, "rb_errinfo"), callees) == 1 &&
           thread_local_find_in(image, export_code(image, callees[0]), context);
}

/* Empty unless @function calls something large enough to be vm_exec_core(). */
static struct export core_called_by(const struct image *image, struct export function)
{
    struct export callees[MOST_CALLEES], core = {0};
    size_t count = list_callees(image, function, callees);
    for (size_t i = 0; i < count; i++)
        if (callees[i].size >= MAX(core.size, LEAST_CORE_BYTES))
            core = callees[i];
    return core;
}

/* From 3.3, rb_vm_exec() is not exported. It is what rb_iseq_eval_main() calls to run the core. */
static bool find_loop(const struct image *image, struct runtime_descriptor *descriptor)
{
    struct export loop = image_export(image, "rb_vm_exec"), core = core_called_by(image, loop);
    struct export callees[MOST_CALLEES];
    size_t count =
        loop.size ? 0 : list_callees(image, image_export(image, "rb_iseq_eval_main"), callees);
    for (size_t i = 0; i < count; i++) {
        struct export called = core_called_by(image, callees[i]);
        if (called.size > core.size) {
            loop = callees[i];
            core = called;
        }
    }
    descriptor->loops[0] = image_code_range(image, loop.elf_vaddr, loop.size);
    descriptor->helpers[0] = image_code_range(image, core.elf_vaddr, core.size);
    return descriptor->loops[0].size;
}

/*
 * All of YJIT's code runs in the one frame that its entry makes.
 */
static void add_yjit_rules(const struct image *image, struct runtime_descriptor *descriptor)
{
    uint32_t *rules = descriptor->generated_rules;
    if (image->machine == EM_AARCH64) {
        rules[0] = quick_make(true, 16, 16);
        return;
    }
    rules[0] = quick_make(false, 32, 0);  /* three registers and the return address */
    rules[1] = quick_make(false, 80, 0);  /* and six more, around a call of the compiler */
    rules[2] = quick_make(false, 48, 16); /* --yjit-perf saves the frame pointer twice */
    /* On the way in or out. */
    rules[3] = quick_make(false, 24, 0);
    rules[4] = quick_make(false, 16, 0);
    rules[5] = quick_make(false, 8, 0);
}

bool ruby_describe(const struct image *image, struct runtime_descriptor *descriptor)
{
    if (!image_export(image, "ruby_version").elf_vaddr ||
        !image_export(image, "ruby_description").elf_vaddr)
        return false;
    const struct ruby_version *version = read_version(image, descriptor);
    struct ruby_layout layout = {0};
    /* This reads the count that the symbol table starts with, and nothing else. */
    struct operands count = export_operands(image, "rb_sym_immortal_count");
    if (!version || count.count != 1 || !find_context(image, &layout.context) ||
        !find_loop(image, descriptor))
        return true;
    layout.symbols_vaddr = count.elf_vaddrs[0];
    layout.offsets = version->offsets;
    *RUNTIME_LAYOUT(descriptor, struct ruby_layout) = layout;
    add_yjit_rules(image, descriptor);
    descriptor->flags = RUNTIME_READABLE;
    return true;
}
