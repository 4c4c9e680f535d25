/*
 * Unpacking and lookups. An input is an ELF file, then optionally a separator and a second one,
 * which serves as the supplement, the package and every .dwo file.
 */
#include "symbols/dwarf/index.h"
#include "symbols/unpacked.h"

#include <sys/mman.h>

#define SEPARATOR "--second file--"
#define ADDRESS_COUNT 200

struct input {
    struct unpacked *unpacked;
    /* Each section in a block of its own, so that ASan sees a read past its end. */
    struct dwarf_file dwarf;
    GPtrArray *blocks;
};

static bool ignore_progress(G_GNUC_UNUSED uint32_t percent, G_GNUC_UNUSED void *context,
                            G_GNUC_UNUSED GError **error)
{
    return true;
}

static void copy_span(struct input *input, struct span *span)
{
    span->bytes = g_memdup2(span->bytes, span->size);
    g_ptr_array_add(input->blocks, (void *)span->bytes);
}

static struct input input_open(struct span bytes)
{
    struct input input = {.blocks = g_ptr_array_new_with_free_func(g_free)};
    autofd int elf_fd = memfd_create("elf", 0);
    autofd int unpacked_fd = memfd_create("unpacked", 0);
    struct unpack_request request = {.with_dwarf = true, .max_bytes = 1 << 20};
    if (write(elf_fd, bytes.bytes, bytes.size) <= 0 ||
        !unpack(elf_fd, unpacked_fd, &request, (struct unpack_progress){ignore_progress, NULL},
                NULL))
        return input;
    input.unpacked = unpacked_open(elf_fd, unpacked_fd, NULL);
    input.dwarf = input.unpacked->dwarf;
    for (int section = 0; section < DWARF_SECTION_COUNT; section++)
        copy_span(&input, &input.dwarf.sections[section]);
    g_autoptr(GBytes) index = dwarf_index(&input.dwarf);
    input.dwarf.index = span_of_bytes(index);
    copy_span(&input, &input.dwarf.index);
    return input;
}

static void input_close(struct input *input)
{
    g_clear_pointer(&input->unpacked, unpacked_close);
    g_ptr_array_unref(input->blocks);
}

static void check_answer(size_t index, const struct dwarf_frame *frames, size_t count,
                         G_GNUC_UNUSED void *context)
{
    g_assert(index < ADDRESS_COUNT && count >= 1 && count <= DWARF_MAX_FRAMES);
    volatile size_t length = 0;
    for (size_t i = 0; i < count; i++)
        length += strlen(frames[i].function) + strlen(frames[i].file);
}

static const struct dwarf_file *open_split(G_GNUC_UNUSED const char *dwo_path, void *second)
{
    return second;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct span bytes = {data, size};
    size_t split = span_find(bytes, SPAN(SEPARATOR));
    struct input first = input_open(span_slice(bytes, 0, split));
    struct input second = input_open(span_from(bytes, split + strlen(SEPARATOR)));
    first.dwarf.supplement = &second.dwarf;

    uint64_t elf_vaddrs[ADDRESS_COUNT];
    for (size_t i = 0; i < ADDRESS_COUNT; i++)
        elf_vaddrs[i] = (first.dwarf.code_start & UINT32_MAX) + 7 * i;
    dwarf_lookup(&first.dwarf, elf_vaddrs, ADDRESS_COUNT,
                 &(struct dwarf_client){check_answer, open_split, &second.dwarf, NULL});
    input_close(&first);
    input_close(&second);
    return 0;
}
