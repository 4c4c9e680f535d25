/* Recognises CPython, as a program or as libpython, and chooses its offsets. */
#include "tables/runtimes/cold_part.h"
#include "tables/runtimes/exports.h"
#include "tables/runtimes/interface.h"
#include "tables/runtimes/python/versions.h"

#define LOOP_SYMBOL "_PyEval_EvalFrameDefault"

struct release {
    unsigned major, minor;
    int patch;   /* -1 if unknown */
    bool is_set; /* layouts change until the first release candidate */
    bool is_free_threaded;
};

static struct span export_bytes(const struct image *image, const char *name)
{
    struct export found = image_export(image, name);
    return found.elf_vaddr ? image_bytes(image, found.elf_vaddr) : (struct span){0};
}

/* Before 3.11 the patch level is only in a string, such as "3.9.18" or "3.9.18+". */
static int find_patch_level(const struct image *image, unsigned minor)
{
    g_autofree char *prefix = g_strdup_printf("3.%u.", minor);
    struct span needle = {(const uint8_t *)prefix, strlen(prefix)};
    for (struct span rest = image->file; rest.size;) {
        rest = span_from(rest, span_find(rest, needle) + needle.size);
        int patch = 0;
        size_t at = 0;
        for (; at < 2 && g_ascii_isdigit(span_uint(rest, at, 1)); at++)
            patch = 10 * patch + g_ascii_digit_value((char)span_uint(rest, at, 1));
        if (at && (span_uint(rest, at, 1) == 0 || span_uint(rest, at, 2) == '+'))
            return patch;
    }
    return -1;
}

static struct release find_release(const struct image *image)
{
    enum {
        CANDIDATE = 0xc,
        FREE_THREADED_AT = 16
    };
    uint64_t version = span_uint(export_bytes(image, "Py_Version"), 0, 4);
    if (version) {
        struct release release = {version >> 24, version >> 16 & 0xff, (int)(version >> 8 & 0xff),
                                  (version >> 4 & 0xf) >= CANDIDATE, false};
        struct span published = export_bytes(image, "_PyRuntime");
        release.is_free_threaded = span_starts_with(published, SPAN("xdebugpy")) &&
                                   span_uint(published, FREE_THREADED_AT, 8);
        return release;
    }

    /* A function that each version was the first to export. */
    static const struct {
        const char *symbol;
        unsigned major, minor;
    } firsts[] = {
        {"PyIter_Send", 3, 10},  {"PyCMethod_New", 3, 9},       {"PyConfig_Read", 3, 8},
        {"PyContext_New", 3, 7}, {"PyOS_FSPath", 3, 6},         {"PyCoro_New", 3, 5},
        {"PyMem_RawFree", 3, 4}, {"PyString_FromString", 2, 7},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(firsts); i++) {
        if (image_export(image, firsts[i].symbol).elf_vaddr) {
            int patch = firsts[i].major == 3 ? find_patch_level(image, firsts[i].minor) : -1;
            return (struct release){firsts[i].major, firsts[i].minor, patch, patch >= 0, false};
        }
    }
    return (struct release){.patch = -1};
}

static void write_title(const struct release *release, struct runtime_descriptor *descriptor)
{
    g_autoptr(GString) title = g_string_new("Python");
    if (release->major)
        g_string_append_printf(title, " %u.%u", release->major, release->minor);
    if (release->patch >= 0)
        g_string_append_printf(title, ".%d%s%s", release->patch,
                               release->is_free_threaded ? "t" : "",
                               release->is_set ? "" : " preview");
    g_strlcpy(descriptor->title, title->str, sizeof(descriptor->title));
}

/* Takes from the binary the offsets that the row leaves open. False if it contradicts the rest. */
static bool take_published(const struct python_version *version, struct span published,
                           struct python_offsets *offsets)
{
    uint16_t places[sizeof(*offsets) / sizeof(uint16_t)], values[G_N_ELEMENTS(places)];
    memcpy(places, &version->published, sizeof(places));
    memcpy(values, &version->offsets, sizeof(values));
    for (size_t i = 0; i < G_N_ELEMENTS(places); i++) {
        if (!places[i])
            continue;
        uint64_t value = span_uint(published, places[i], 8);
        if (!value || value > UINT16_MAX || (values[i] && value != values[i]))
            return false;
        values[i] = (uint16_t)value;
    }
    memcpy(offsets, values, sizeof(values));
    return true;
}

static bool choose_offsets(const struct image *image, const struct release *release,
                           struct python_offsets *offsets)
{
    for (size_t i = 0; release->major == 3 && i < G_N_ELEMENTS(python_versions); i++) {
        const struct python_offsets *row = &python_versions[i].offsets;
        if (row->minor != release->minor || row->free_threaded != release->is_free_threaded)
            continue;
        /* This differs in a build with Py_TRACE_REFS, and in forks that add to code objects. */
        uint64_t code_bytes =
            span_uint(export_bytes(image, "PyCode_Type"), row->type_instance_bytes, 8);
        return release->is_set && code_bytes == row->instance_bytes_of_code &&
               take_published(&python_versions[i], export_bytes(image, "_PyRuntime"), offsets);
    }
    return false;
}

static bool find_global(const struct image *image, const char *name, struct python_global *global)
{
    uint64_t slot_vaddr = image_got_slot(image, name);
    uint64_t elf_vaddr = slot_vaddr ? slot_vaddr : image_export(image, name).elf_vaddr;
    *global = (struct python_global){(uint32_t)elf_vaddr, slot_vaddr != 0};
    return elf_vaddr && elf_vaddr <= UINT32_MAX;
}

static struct file_range export_range(const struct image *image, const char *name)
{
    struct export found = image_export(image, name);
    return image_code_range(image, found.elf_vaddr, found.size);
}

bool python_describe(const struct image *image, struct runtime_descriptor *descriptor)
{
    /* A function, since a program that only embeds libpython may export copies of its variables. */
    if (!image_export(image, "PyEval_EvalCode").elf_vaddr ||
        !image_export(image, "PyCode_Type").elf_vaddr)
        return false;
    struct release release = find_release(image);
    write_title(&release, descriptor);

    struct python_layout layout = {.loop_vaddr = image_export(image, LOOP_SYMBOL).elf_vaddr};
    if (!choose_offsets(image, &release, &layout.offsets) ||
        !find_global(image, "_PyRuntime", &layout.runtime) ||
        !find_global(image, "PyCode_Type", &layout.code_type))
        return true;
    layout.hides_jit =
        !layout.offsets.thread_executor && image_export(image, "_Py_GetExecutor").elf_vaddr;
    memcpy(RUNTIME_LAYOUT(descriptor, struct python_layout), &layout, sizeof(layout));
    descriptor->flags = RUNTIME_READABLE;

    descriptor->loops[0] = export_range(image, LOOP_SYMBOL);
    descriptor->loops[1] = image_cold_part(image, image_export(image, LOOP_SYMBOL));
    static const char *const helpers[RUNTIME_RANGES] = {
        "_PyFunction_Vectorcall", "_PyEval_EvalCodeWithName", "PyObject_Vectorcall",
        "PyEval_EvalFrameEx"};
    for (size_t i = 0; i < RUNTIME_RANGES; i++)
        descriptor->helpers[i] = export_range(image, helpers[i]);
    return true;
}
