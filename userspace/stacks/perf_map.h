/*
 * A perf map: the text file in which a runtime names the code that it generates.
 *
 *     START SIZE name, to the end of the line
 *
 * Runtimes only append, so a line's position in the file tells when its code appeared, and an
 * address that is used again gets another line. A map can grow without bound, so none is kept in
 * memory: it is streamed once against all the addresses in question.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Of a longer map, only the end is read. */
#define PERF_MAP_MAX_BYTES (256 << 20)
#define PERF_MAP_MAX_NAME_BYTES 1024

struct perf_map_query {
    uint64_t runtime_pc;
    /* The map's size before the address was first sampled, and after it was last sampled. */
    uint64_t size_before;
    uint64_t size_after;
    /* The answer, for the caller to free. NULL if no line or, in that time, two names cover it. */
    char *name;
    /*
     * HotSpot's map is no log. It lists the code of one moment, and other code may have had the
     * address before and since.
     */
    bool is_snapshot;
};

/* Sorts @queries by address, and answers them. The file is untrusted. */
void perf_map_search(int fd, struct perf_map_query *queries, size_t count);
