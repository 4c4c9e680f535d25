#include "stacks/perf_map.h"

#include <glib.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define CHUNK_BYTES (64 << 10)
/* Real lines cover few sampled addresses each. This bounds a map whose lines all cover them all. */
#define MAX_MATCHES (16 << 20)

struct entry {
    uint64_t runtime_start;
    uint64_t size;
    uint64_t position;
    const char *name;
    bool is_snapshot;
};

struct search {
    struct perf_map_query *queries;
    bool *contested;
    size_t count;
    size_t matches;
};

/* strtoull() is the larger part of the time on a big map, and takes signs and newlines. */
static const char *parse_hex(const char *text, uint64_t *value)
{
    text += text[0] == '0' && (text[1] | 0x20) == 'x' ? 2 : 0;
    const char *start = text;
    for (*value = 0; g_ascii_isxdigit(*text); text++)
        *value = *value << 4 | (uint64_t)((*text & 15) + (*text > '9' ? 9 : 0));
    if (text == start || text - start > 16 || (*text != ' ' && *text != '\t'))
        return NULL;
    while (*text == ' ' || *text == '\t')
        text++;
    return text;
}

/* V8 marks each compiled form of a function: "JS:~f", "JS:^f", "JS:*f". They are one function. */
static const char *without_tier(const char *name)
{
    static const char *const kinds[] = {"JS:", "LazyCompile:", "Function:", "Script:", "Eval:"};
    for (size_t i = 0; i < G_N_ELEMENTS(kinds); i++) {
        if (g_str_has_prefix(name, kinds[i])) {
            const char *rest = name + strlen(kinds[i]);
            rest += strspn(rest, "~^+*' ");
            return *rest ? rest : name;
        }
    }
    return name;
}

static void offer(struct search *search, size_t index, const struct entry *entry)
{
    struct perf_map_query *query = &search->queries[index];
    const char *name = without_tier(entry->name);
    if (!query->name || entry->position < query->size_before) {
        g_free(query->name);
        query->name = g_strdup(name);
        query->is_snapshot = entry->is_snapshot;
    } else if (entry->position < query->size_after && !g_str_equal(query->name, name)) {
        search->contested[index] = true;
    }
}

static void match_line(struct search *search, char *line, size_t length, uint64_t position)
{
    while (length > 0 && g_ascii_isspace(line[length - 1]))
        length--;
    line[MIN(length, PERF_MAP_MAX_NAME_BYTES)] = '\0';
    struct entry entry = {.position = position};
    const char *rest = parse_hex(line, &entry.runtime_start);
    if (!rest || !(entry.name = parse_hex(rest, &entry.size)) || !*entry.name)
        return;
    /* Only HotSpot writes a size with a prefix. */
    entry.is_snapshot = g_str_has_prefix(rest, "0x");

    size_t first = 0;
    for (size_t end = search->count; first < end;) {
        size_t middle = first + (end - first) / 2;
        if (search->queries[middle].runtime_pc < entry.runtime_start)
            first = middle + 1;
        else
            end = middle;
    }
    for (size_t i = first;
         i < search->count && search->queries[i].runtime_pc - entry.runtime_start < entry.size;
         i++, search->matches++)
        offer(search, i, &entry);
}

/* A last line with no newline is still being written, and is left out. */
static void match_file(struct search *search, int fd, uint64_t size)
{
    g_autofree char *chunk = g_malloc(CHUNK_BYTES);
    uint64_t position = size > PERF_MAP_MAX_BYTES ? size - PERF_MAP_MAX_BYTES : 0;
    bool inside_line = position > 0;
    while (position < size) {
        ssize_t got = pread(fd, chunk, CHUNK_BYTES, (off_t)position);
        if (got <= 0)
            return;
        char *line = chunk;
        for (char *end; (end = memchr(line, '\n', (size_t)(chunk + got - line))); line = end + 1) {
            if (!inside_line)
                match_line(search, line, (size_t)(end - line), position + (uint64_t)(line - chunk));
            if (search->matches > MAX_MATCHES)
                return;
            inside_line = false;
        }
        inside_line = line == chunk;
        position += (uint64_t)(inside_line ? got : line - chunk);
    }
}

static int by_address(const void *left, const void *right)
{
    const struct perf_map_query *a = left, *b = right;
    return (a->runtime_pc > b->runtime_pc) - (a->runtime_pc < b->runtime_pc);
}

void perf_map_search(int fd, struct perf_map_query *queries, size_t count)
{
    struct stat file;
    if (count == 0 || fstat(fd, &file) != 0)
        return;
    qsort(queries, count, sizeof(*queries), by_address);
    g_autofree bool *contested = g_new0(bool, count);
    struct search search = {queries, contested, count, 0};
    match_file(&search, fd, (uint64_t)file.st_size);
    for (size_t i = 0; i < count; i++)
        if (contested[i] || search.matches > MAX_MATCHES)
            g_clear_pointer(&queries[i].name, g_free);
}
