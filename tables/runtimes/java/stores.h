/* What a constructor that only stores constants does to the data of its file. */
#pragma once

#include "tables/image.h"

/* A copy of the file's writable data, as it would be if the file were loaded at 0. */
struct loaded_data {
    uint64_t elf_vaddr;
    uint8_t *bytes;
    size_t size;
};

static inline void loaded_data_store(struct loaded_data *data, uint64_t elf_vaddr, uint64_t word)
{
    uint64_t at = elf_vaddr - data->elf_vaddr;
    if (at < data->size && data->size - at >= sizeof(word))
        memcpy(data->bytes + at, &word, sizeof(word));
}

/* These apply every store of a constant word that @code has. Either runs on either host. */
void java_x86_64_stores(struct region code, struct loaded_data *data);
void java_aarch64_stores(struct region code, struct loaded_data *data);
