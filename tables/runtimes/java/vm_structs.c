#include "tables/runtimes/java/vm_structs.h"

#include "tables/runtimes/exports.h"
#include "tables/runtimes/java/stores.h"

#define MAX_DATA_BYTES (16 << 20)
#define MAX_ROWS 8192
#define MAX_NAME_BYTES 128

/* The file exports these too, but leaves them to the constructor. No release has changed them. */
enum {
    ROW_TYPE_NAME = 0,
    FIELD_NAME = 8,
    FIELD_IS_STATIC = 24,
    FIELD_OFFSET = 32,
    FIELD_ADDRESS = 40,
    FIELD_ROW_BYTES = 48,
    TYPE_SIZE = 32,
    TYPE_ROW_BYTES = 40,
};

struct reader {
    const struct image *image;
    struct loaded_data data;
};

static uint64_t word_at(const struct reader *reader, uint64_t elf_vaddr)
{
    const struct loaded_data *data = &reader->data;
    return span_uint((struct span){data->bytes, data->size}, elf_vaddr - data->elf_vaddr, 8);
}

static uint64_t exported_word(const struct reader *reader, const char *name)
{
    return word_at(reader, image_export(reader->image, name).elf_vaddr);
}

static void append_name(const struct reader *reader, GString *name, uint64_t pointer_vaddr)
{
    struct span text =
        span_slice(image_bytes(reader->image, word_at(reader, pointer_vaddr)), 0, MAX_NAME_BYTES);
    g_string_append_len(name, (const char *)text.bytes, (gssize)span_find(text, SPAN("\0")));
}

static void relocate(const struct image *image, struct loaded_data *data)
{
    uint64_t type = image->machine == EM_X86_64 ? R_X86_64_RELATIVE : R_AARCH64_RELATIVE;
    struct span table = span_slice(image_bytes(image, image_dynamic_value(image, DT_RELA)), 0,
                                   image_dynamic_value(image, DT_RELASZ));
    for (size_t at = 0; at < table.size; at += sizeof(Elf64_Rela))
        if (span_uint(table, at + offsetof(Elf64_Rela, r_info), 8) == type)
            loaded_data_store(data, span_uint(table, at + offsetof(Elf64_Rela, r_offset), 8),
                              span_uint(table, at + offsetof(Elf64_Rela, r_addend), 8));
}

static struct loaded_data load_data(const struct image *image)
{
    uint64_t inside = image_export(image, "gHotSpotVMStructs").elf_vaddr;
    for (size_t i = 0; i < image->header_count; i++) {
        struct region region = image_header_region(image, &image->headers[i]);
        size_t size = MIN(region.span.size, MAX_DATA_BYTES);
        if (image->headers[i].p_type == PT_LOAD && inside - region.elf_vaddr < size)
            return (struct loaded_data){region.elf_vaddr, g_memdup2(region.span.bytes, size), size};
    }
    return (struct loaded_data){0};
}

/* Code that is no constructor stores to other variables, so it is applied to the rows alone. */
static void construct_rows(struct reader *reader)
{
    const struct image *image = reader->image;
    uint64_t first = exported_word(reader, "gHotSpotVMStructs"), end = first;
    for (int row = 0; row < MAX_ROWS && word_at(reader, end); row++)
        end += FIELD_ROW_BYTES;
    uint64_t at = first - reader->data.elf_vaddr;
    if (at >= reader->data.size)
        return;
    struct loaded_data rows = {first, reader->data.bytes + at,
                               MIN(end - first, reader->data.size - at)};
    for (size_t i = 0; i < image->segment_count; i++)
        (image->machine == EM_X86_64 ? java_x86_64_stores
                                     : java_aarch64_stores)(image_segment_region(image, i), &rows);
}

static void add_fields(const struct reader *reader, GHashTable *found)
{
    uint64_t row = exported_word(reader, "gHotSpotVMStructs");
    for (int i = 0; i < MAX_ROWS && word_at(reader, row + ROW_TYPE_NAME);
         i++, row += FIELD_ROW_BYTES) {
        GString *name = g_string_new(NULL);
        append_name(reader, name, row + ROW_TYPE_NAME);
        append_name(reader, g_string_append(name, "::"), row + FIELD_NAME);
        uint64_t column =
            (uint32_t)word_at(reader, row + FIELD_IS_STATIC) ? FIELD_ADDRESS : FIELD_OFFSET;
        g_hash_table_insert(found, g_string_free(name, false),
                            GSIZE_TO_POINTER(word_at(reader, row + column)));
    }
}

static void add_types(const struct reader *reader, GHashTable *found)
{
    uint64_t row = exported_word(reader, "gHotSpotVMTypes");
    for (int i = 0; i < MAX_ROWS && word_at(reader, row + ROW_TYPE_NAME);
         i++, row += TYPE_ROW_BYTES) {
        GString *name = g_string_new(NULL);
        append_name(reader, name, row + ROW_TYPE_NAME);
        g_hash_table_insert(found, g_string_free(name, false),
                            GSIZE_TO_POINTER(word_at(reader, row + TYPE_SIZE)));
    }
}

GHashTable *vm_structs_read(const struct image *image)
{
    GHashTable *found = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    struct reader reader = {image, load_data(image)};
    relocate(image, &reader.data);
    construct_rows(&reader);
    add_fields(&reader, found);
    add_types(&reader, found);
    g_free(reader.data.bytes);
    return found;
}
