#include "import/recorded_kernel.h"

#include "base/text.h"

#include <elf.h>
#include <stdlib.h>
#include <sys/utsname.h>

#define KERNEL_PATH "[kernel.kallsyms]"

void recorded_kernel_note_mapping(struct recorded_kernel *kernel, const struct perf_record *record)
{
    const char *path = (const char *)record->parts[PART_TEXT].bytes;
    if (!g_str_has_prefix(path, KERNEL_PATH))
        return;
    g_strlcpy(kernel->symbol, path + strlen(KERNEL_PATH), sizeof(kernel->symbol));
    kernel->symbol_address = record->mapping.file_offset;
    kernel->text_size = record->mapping.size;
    kernel->file = record->mapping.file;
}

/* perf's symbol, _text or _stext, is among the first lines. 0 if addresses are hidden. */
static uint64_t running_address(const char *symbol)
{
    g_autoptr(FILE) symbols = fopen("/proc/kallsyms", "re");
    g_autofree char *ending = g_strdup_printf(" %s\n", symbol);
    char line[1024];
    while (symbols && fgets(line, sizeof(line), symbols))
        if (g_str_has_suffix(line, ending))
            return strtoull(line, NULL, 16);
    return 0;
}

static char *running_build_id(void)
{
    g_autofree char *notes = NULL;
    size_t size = 0;
    g_file_get_contents("/sys/kernel/notes", &notes, &size, NULL);
    struct cursor cursor = cursor_over((struct span){(const uint8_t *)notes, size});
    while (cursor_left(&cursor) > 0) {
        uint64_t name_size = cursor_u32(&cursor);
        uint64_t value_size = cursor_u32(&cursor);
        uint32_t type = cursor_u32(&cursor);
        struct span name = cursor_span(&cursor, (name_size + 3) & ~3ULL);
        struct span value = cursor_span(&cursor, (value_size + 3) & ~3ULL);
        if (type == NT_GNU_BUILD_ID && span_starts_with(name, SPAN("GNU\0")))
            return span_to_hex(span_slice(value, 0, value_size));
    }
    return NULL;
}

static bool is_running_build(const struct recorded_kernel *kernel, const struct perf_meta *meta)
{
    const GPtrArray *listed = g_hash_table_lookup(meta->build_ids, KERNEL_PATH);
    g_autofree char *recorded =
        listed ? g_strdup(listed->pdata[0])
               : span_to_hex((struct span){kernel->file.build_id, kernel->file.build_id_size});
    g_autofree char *running = running_build_id();
    if (*recorded && running)
        return g_str_equal(recorded, running);

    struct utsname system;
    uname(&system);
    return kernel->moved_by == 0 &&
           g_str_equal(meta->kernel_release ?: system.release, system.release);
}

static void compare(struct recorded_kernel *kernel, const struct perf_meta *meta)
{
    uint64_t address = kernel->symbol_address ? running_address(kernel->symbol) : 0;
    kernel->compared = true;
    kernel->moved_by = address - kernel->symbol_address;
    kernel->is_running = address != 0 && is_running_build(kernel, meta);
    if (address == 0)
        notice("kernel frames have no names: the kernel hides its addresses from this user, or did "
               "from perf (kernel.kptr_restrict)");
    else if (!kernel->is_running)
        notice("kernel frames have no names: they were recorded on another kernel");
}

uint64_t recorded_kernel_translate(struct recorded_kernel *kernel, const struct perf_meta *meta,
                                   uint64_t kernel_address)
{
    if (!kernel->compared)
        compare(kernel, meta);
    bool in_core = kernel_address - kernel->symbol_address < kernel->text_size;
    return kernel->is_running && (in_core || kernel->moved_by == 0)
               ? kernel_address + kernel->moved_by
               : 0;
}
