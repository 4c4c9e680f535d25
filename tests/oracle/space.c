#include "tests/oracle/space.h"

#include "tables/table.h"
#include "tests/oracle/mirror.h"

#include <inttypes.h>
#include <sys/uio.h>

#define RED_ZONE_BYTES 128
#define MAX_STACK_BYTES (1 << 20)

struct file {
    char *path;
    uint32_t id;
    const uint8_t *bytes;
    size_t size;
    Elf *elf;
    const struct table *table;
};

static GPtrArray *files; /* by ID - 1 */
static unsigned generation = 1;

static size_t read_memory(const struct space *space, uint64_t address, void *bytes, size_t size)
{
    if (mirror_is_open()) {
        size = mirror_extent(address, size);
        memcpy(bytes, (void *)address, size);
        return size;
    }
    struct iovec local = {bytes, size}, remote = {(void *)address, size};
    ssize_t got = process_vm_readv(space->tid, &local, 1, &remote, 1, 0);
    return got > 0 ? (size_t)got : 0;
}

static void set_table(struct file *file, GBytes *table, GError *error)
{
    if (table)
        file->table = table_check(g_bytes_get_data(table, NULL), g_bytes_get_size(table), &error);
    if (error)
        g_error("%s: %s", file->path, error->message);
}

static void load_file(struct file *file, const struct space *space, const struct mapping *mapping)
{
    g_autoptr(GError) error = NULL;
    char *bytes = NULL;
    if (g_str_equal(file->path, "[vdso]")) {
        bytes = g_malloc(mapping->end - mapping->start);
        file->size = read_memory(space, mapping->start, bytes, mapping->end - mapping->start);
    } else {
        GMappedFile *mapped = g_mapped_file_new(file->path, false, &error);
        if (!mapped)
            g_error("%s", error->message);
        bytes = g_mapped_file_get_contents(mapped);
        file->size = g_mapped_file_get_length(mapped);
    }
    file->bytes = (const uint8_t *)bytes;

    elf_version(EV_CURRENT);
    file->elf = elf_memory(bytes, file->size);
    GBytes *table = table_build(file->elf, NULL, &error);
    set_table(file, table, error);
}

static const struct file *find_file(const struct space *space, const struct mapping *mapping,
                                    const char *path)
{
    if (!files)
        files = g_ptr_array_new();
    for (unsigned i = 0; i < files->len; i++)
        if (g_str_equal(((struct file *)files->pdata[i])->path, path))
            return files->pdata[i];

    struct file *file = g_new0(struct file, 1);
    *file = (struct file){.path = g_strdup(path), .id = files->len + 1};
    load_file(file, space, mapping);
    g_ptr_array_add(files, file);
    return file;
}

static void read_mappings(struct space *space)
{
    g_autofree char *name = g_strdup_printf("/proc/%d/maps", space->tid);
    g_autofree char *text = NULL;
    space_clear(space);
    space->mappings = g_array_new(false, false, sizeof(struct mapping));
    space->generation = generation;
    if (!g_file_get_contents(name, &text, NULL, NULL))
        return;

    for (char *rest = text, *line; (line = strsep(&rest, "\n")) && *line;) {
        struct mapping mapping = {.start = strtoull(line, &line, 16)};
        mapping.end = strtoull(line + 1, &line, 16);
        mapping.writable = line[2] == 'w';
        mapping.executable = line[3] == 'x';
        mapping.copyable = line[1] == 'r' && line[4] == 'p' && !strstr(line, " [vvar");
        mapping.file_offset = strtoull(line + 5, &line, 16);
        const char *path = strpbrk(line, "/[");
        if (mapping.executable && path && (*path == '/' || g_str_equal(path, "[vdso]")))
            mapping.file = find_file(space, &mapping, path);
        if (g_strcmp0(path, "[vsyscall]") != 0)
            g_array_append_val(space->mappings, mapping);
    }
}

GArray *space_mappings(struct space *space)
{
    if (space->generation != generation)
        read_mappings(space);
    return space->mappings;
}

static const struct mapping *find_mapping(struct space *space, uint64_t address)
{
    return mapping_at(space_mappings(space), address);
}

void space_clear(struct space *space)
{
    g_clear_pointer(&space->mappings, g_array_unref);
}

void spaces_invalidate(void)
{
    generation++;
}

enum stop_reason space_find_code(uint64_t runtime_pc, struct code_range *range,
                                 const struct table **table, void *context)
{
    const struct mapping *mapping = find_mapping(context, runtime_pc);
    if (!mapping || !mapping->executable)
        return STOP_NOT_CODE;
    *range = (struct code_range){mapping->start,
                                 mapping->end - mapping->start,
                                 mapping->start - mapping->file_offset,
                                 mapping->file ? mapping->file->id : 0,
                                 mapping->file ? CODE_HAS_TABLE : CODE_GENERATED,
                                 false};
    *table = mapping->file ? mapping->file->table : NULL;
    return STOP_NONE;
}

void space_infer(uint64_t runtime_pc, const uint32_t *file_offsets, size_t count, void *context)
{
    struct file *file = files->pdata[find_mapping(context, runtime_pc)->file->id - 1];
    GError *error = NULL;
    GBytes *table = table_extend(file->table, file->elf, file_offsets, count, &error);
    set_table(file, table, error);
}

bool space_read_code(uint64_t runtime_pc, uint64_t *word, void *context)
{
    const struct mapping *mapping = find_mapping(context, runtime_pc);
    if (!mapping || !mapping->file)
        return read_memory(context, runtime_pc, word, sizeof(*word)) == sizeof(*word);
    uint64_t offset = runtime_pc - mapping->start + mapping->file_offset;
    if (offset + sizeof(*word) > mapping->file->size)
        return false;
    memcpy(word, mapping->file->bytes + offset, sizeof(*word));
    return true;
}

static struct stack_copy copy_from(const struct space *space, uint64_t start, size_t size)
{
    static uint8_t bytes[MAX_STACK_BYTES];
    bool in_place = mirror_is_open();
    return (struct stack_copy){
        .runtime_start = start,
        .bytes = in_place ? (const uint8_t *)start : bytes,
        .size = in_place ? mirror_extent(start, size) : read_memory(space, start, bytes, size),
        .cut = true,
    };
}

struct stack_copy space_copy_stack(struct space *space, uint64_t sp, uint64_t end)
{
    uint64_t start = sp - RED_ZONE_BYTES;
    size_t size = MIN(end - start, MAX_STACK_BYTES);
    /* The first stack grows with no system call. */
    if (!mirror_is_open() && !find_mapping(space, start))
        read_mappings(space);
    struct stack_copy copy = copy_from(space, start, size);
    /* A stack that has not grown that far has no red zone yet. */
    return copy.size ? copy : copy_from(space, sp, size);
}

uint64_t space_read_word(const struct space *space, uint64_t address)
{
    uint64_t word = 0;
    read_memory(space, address, &word, sizeof(word));
    return word;
}

uint64_t space_frame(struct space *space, uint64_t runtime_pc)
{
    const struct mapping *mapping = find_mapping(space, runtime_pc);
    if (!mapping || !mapping->file)
        return frame_make(FRAME_JIT, runtime_pc);
    return frame_native(mapping->file->id, runtime_pc - mapping->start + mapping->file_offset);
}

const char *frame_path(uint64_t frame)
{
    if (frame_kind(frame) == FRAME_JIT)
        return NULL;
    return ((const struct file *)files->pdata[frame_binary_id(frame) - 1])->path;
}

void frame_print(FILE *out, uint64_t frame)
{
    uint64_t elf_vaddr = 0;
    if (frame_kind(frame) == FRAME_JIT) {
        fprintf(out, "[generated]\t0x%" PRIx64, frame_value(frame));
        return;
    }
    const struct file *file = files->pdata[frame_binary_id(frame) - 1];
    table_elf_vaddr(file->table, frame_file_offset(frame), &elf_vaddr);
    fprintf(out, "%s\t0x%" PRIx64, file->path, elf_vaddr);
}
