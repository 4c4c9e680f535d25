/*
 * Reading a pprof file. capture_tables.c gathers all but the samples and unpacks it, and
 * capture_read.c then streams the samples, which refer to those tables.
 */
#pragma once

#include "profile/intern.h"
#include "profile/profile.h"
#include "profile/wire.h"

/* From a file's IDs, which may be any numbers, to positions in the profile. */
struct id_map {
    uint32_t in_order; /* IDs up to this are their position + 1, as nearly every writer has it */
    GArray *entries;   /* struct id_entry: the others, in the file's order */
    struct intern_index index;
};

struct id_entry {
    uint64_t id;
    uint32_t position;
};

/* INTERN_NONE if the file has no such entry. */
static inline uint32_t id_map_find(const struct id_map *map, uint64_t id)
{
    const struct id_entry *entries = (const struct id_entry *)map->entries->data;
    if (id - 1 < map->in_order)
        return (uint32_t)id - 1;
    uint64_t likely = id - 1 - map->in_order;
    if (likely < map->entries->len && entries[likely].id == id)
        return entries[likely].position;
    uint32_t found = intern_find_row(&map->index, map->entries, &id, sizeof(id));
    return found == INTERN_NONE ? found : entries[found].position;
}

struct capture_tables {
    GByteArray *gathered; /* NULL once it has been unpacked */
    struct profile *profile;
    GArray *strings; /* string_id: where each of the file's strings went */
    struct id_map mappings, functions, locations;
};

void capture_tables_init(struct capture_tables *tables);
void capture_tables_clear(struct capture_tables *tables);

/* A wire_visitor that keeps every field but the samples. */
bool capture_tables_gather(const struct wire_field *field, struct wire whole, void *tables,
                           GError **error);
/* Fills the tables from what was gathered, and all of their profile but the samples. */
bool capture_tables_unpack(struct capture_tables *tables, const char *sample_type, GError **error);
