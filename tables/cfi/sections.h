/* Where a file keeps its call frame information. */
#pragma once

#include "tables/image.h"

/* A file is refused if its .eh_frame or its inflated .debug_frame is larger. */
#define CFI_MAX_BYTES (512U << 20)
#define CFI_MAX_TEXT "512 MiB"

/*
 * .eh_frame, by its section header, or else by PT_GNU_EH_FRAME, or else by its first CIE. In the
 * last two cases the region runs to the end of its segment, or for CFI_MAX_BYTES.
 */
struct region cfi_find_eh_frame(const struct image *image);

/* The functions that .eh_frame_hdr lists, in order of address. */
struct cfi_index {
    struct cursor entries;
    uint64_t base_vaddr;
    struct region eh_frame;
};
/* False if there is no such list, or it is not in the form that linkers write. */
bool cfi_index_open(struct cfi_index *index, const struct image *image, struct region eh_frame);
/* False at the end, and with index->entries failed if an FDE is not where the list says. */
bool cfi_index_next(struct cfi_index *index, uint64_t *start_vaddr, uint64_t *end_vaddr);

/* These two do not move through the list, and count from where cfi_index_next() has got to. */
size_t cfi_index_count(const struct cfi_index *index);
/* Where entry @number says that its function starts. @fde_offset is in .eh_frame, and unchecked. */
uint64_t cfi_index_at(const struct cfi_index *index, size_t number, uint64_t *fde_offset);

/* .debug_frame as the file holds it. */
struct image_section cfi_find_debug_frame(const struct image *image);

/* Reads a DW_EH_PE_* pointer from @cursor, which is inside @region. */
uint64_t cfi_read_pointer(struct cursor *cursor, uint8_t encoding, const struct region *region,
                          uint8_t pointer_size);
