#include "sampler/arenas.h"

#include "tables/table.h"

#include <bpf/bpf.h>
#include <string.h>
#include <sys/mman.h>

#define FIRST_ARENA_LINES ((1U << 20) / TABLE_LINE_BYTES)
#define MAX_ARENA_LINES ((1U << 30) / TABLE_LINE_BYTES)
/* A table that a walk has used within this many ticks of the clock is not evicted. */
#define HOT_TICKS 2
/* Starting afresh costs a miss for every hot table, so it is done at most this often. */
#define AFRESH_TICKS 100

/* A table's place. With no users it is retired: space that a walk may still be reading. */
struct block {
    uint32_t first_line;
    uint32_t lines;
    const struct table *table; /* only compared; a user keeps it alive */
    GSList *users;             /* binary IDs */
};

struct arena {
    int fd;
    uint8_t *bytes;
    uint32_t lines;
    GArray *blocks; /* in order */
};

struct arenas {
    struct program *program;
    uint64_t budget_lines, total_lines, loaded_lines;
    _Atomic uint64_t peak_lines;
    uint64_t next_afresh_at; /* shared_state.clock */
    uint32_t count;
    struct arena arenas[MAX_ARENAS];
};

/* Where a table could go: in place of the blocks from @first_block up to @end_block. */
struct site {
    struct arena *arena;
    guint first_block, end_block;
    uint32_t first_line;
    uint64_t cost;
};

enum {
    COST_FREE,
    COST_RETIRED,
    COST_LOADED, /* plus the clock when a walk last used one of the tables */
};

struct arenas *arenas_new(struct program *program, uint64_t budget_bytes)
{
    struct arenas *arenas = g_new0(struct arenas, 1);
    arenas->program = program;
    arenas->budget_lines = budget_bytes / TABLE_LINE_BYTES;
    return arenas;
}

static void close_arena(struct arena *arena)
{
    for (guint i = 0; i < arena->blocks->len; i++)
        g_slist_free(g_array_index(arena->blocks, struct block, i).users);
    munmap(arena->bytes, (size_t)arena->lines * TABLE_LINE_BYTES);
    close(arena->fd);
    g_array_unref(arena->blocks);
}

void arenas_free(struct arenas *arenas)
{
    for (uint32_t i = 0; i < arenas->count; i++)
        close_arena(&arenas->arenas[i]);
    g_free(arenas);
}

static struct table_slot *slot_of(const struct arenas *arenas, uint32_t binary_id)
{
    return &arenas->program->shared->slots[binary_id % TABLE_SLOTS];
}

static struct block *block_at(const struct arena *arena, guint index)
{
    return &g_array_index(arena->blocks, struct block, index);
}

/* An update of an array of maps returns only when every BPF program under way has ended. */
static bool publish_and_wait(struct arenas *arenas, const struct arena *arena)
{
    uint32_t index = (uint32_t)(arena - arenas->arenas);
    LOCK_SCOPE(&arenas->program->passing);
    return bpf_map_update_elem(arenas->program->arenas_fd, &index, &arena->fd, BPF_ANY) == 0;
}

static struct arena *add_arena(struct arenas *arenas, uint32_t needed_lines)
{
    uint64_t lines = CLAMP(arenas->total_lines, FIRST_ARENA_LINES, MAX_ARENA_LINES);
    lines = MIN(MAX(lines, needed_lines), arenas->budget_lines - arenas->total_lines);
    if (lines < needed_lines || arenas->count == MAX_ARENAS)
        return NULL;

    LIBBPF_OPTS(bpf_map_create_opts, options, .map_flags = BPF_F_MMAPABLE | BPF_F_INNER_MAP);
    autofd int fd = bpf_map_create(BPF_MAP_TYPE_ARRAY, "unspool_arena", sizeof(uint32_t),
                                   TABLE_LINE_BYTES, (uint32_t)lines, &options);
    void *bytes = mmap(NULL, lines * TABLE_LINE_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (bytes == MAP_FAILED)
        return NULL;
    struct arena *arena = &arenas->arenas[arenas->count];
    *arena = (struct arena){g_steal_fd(&fd), bytes, (uint32_t)lines,
                            g_array_new(false, false, sizeof(struct block))};
    if (!publish_and_wait(arenas, arena)) {
        close_arena(arena);
        return NULL;
    }
    arenas->count++;
    arenas->total_lines += lines;
    return arena;
}

static uint64_t block_cost(const struct arenas *arenas, const struct block *block)
{
    uint64_t cost = COST_RETIRED;
    for (const GSList *user = block->users; user; user = user->next)
        cost = MAX(cost, COST_LOADED + slot_of(arenas, GPOINTER_TO_UINT(user->data))->used_at);
    return cost;
}

static bool is_cold(const struct arenas *arenas, uint64_t cost)
{
    return cost < COST_LOADED + arenas->program->shared->clock - HOT_TICKS;
}

/* The site that starts where block @first's predecessor ends. Its arena is NULL if none fits. */
static struct site site_at(const struct arenas *arenas, struct arena *arena, guint first,
                           uint32_t lines)
{
    struct site site = {.first_block = first, .end_block = first};
    if (first)
        site.first_line =
            block_at(arena, first - 1)->first_line + block_at(arena, first - 1)->lines;
    if (arena->lines - site.first_line < lines)
        return site;
    for (; site.end_block < arena->blocks->len; site.end_block++) {
        const struct block *block = block_at(arena, site.end_block);
        if (block->first_line >= site.first_line + lines)
            break;
        site.cost = MAX(site.cost, block_cost(arenas, block));
    }
    site.arena = arena;
    return site;
}

static struct site cheapest_site(struct arenas *arenas, uint32_t lines)
{
    struct site best = {.cost = UINT64_MAX};
    for (uint32_t i = 0; i < arenas->count; i++) {
        struct arena *arena = &arenas->arenas[i];
        for (guint first = arena->blocks->len + 1; first-- > 0 && best.cost > COST_FREE;) {
            struct site site = site_at(arenas, arena, first, lines);
            if (site.arena && site.cost < best.cost)
                best = site;
        }
    }
    return best;
}

static void remove_user(struct arenas *arenas, struct block *block, uint32_t binary_id)
{
    __atomic_store_n(&slot_of(arenas, binary_id)->place, 0, __ATOMIC_SEQ_CST);
    block->users = g_slist_remove(block->users, GUINT_TO_POINTER(binary_id));
    if (!block->users)
        arenas->loaded_lines -= block->lines;
}

static void retire(struct arenas *arenas, struct block *block)
{
    while (block->users)
        remove_user(arenas, block, GPOINTER_TO_UINT(block->users->data));
}

/* Empties the site. One wait for the walks also frees all other space that was retired. */
static bool evict(struct arenas *arenas, const struct site *site)
{
    for (guint i = site->first_block; i < site->end_block; i++)
        retire(arenas, block_at(site->arena, i));
    if (!publish_and_wait(arenas, site->arena))
        return false;
    for (uint32_t i = 0; i < arenas->count; i++)
        for (guint block = arenas->arenas[i].blocks->len; block-- > 0;)
            if (!block_at(&arenas->arenas[i], block)->users)
                g_array_remove_index(arenas->arenas[i].blocks, block);
    return true;
}

static uint64_t hot_lines(const struct arenas *arenas)
{
    uint64_t lines = 0;
    for (const struct arena *arena = arenas->arenas; arena < arenas->arenas + arenas->count;
         arena++)
        for (guint i = 0; i < arena->blocks->len; i++)
            if (!is_cold(arenas, block_cost(arenas, block_at(arena, i))))
                lines += block_at(arena, i)->lines;
    return lines;
}

/*
 * For a table that the budget has room for, but that is larger than every arena, or than every gap
 * between hot tables: replaces all arenas with one. The hot tables return as walks miss them.
 */
static bool start_afresh(struct arenas *arenas, uint32_t lines)
{
    uint64_t now = arenas->program->shared->clock;
    uint64_t room = MIN(MIN(arenas->budget_lines, MAX_ARENA_LINES), arenas->total_lines + lines);
    if (now < arenas->next_afresh_at || hot_lines(arenas) + lines > room)
        return false;
    arenas->next_afresh_at = now + AFRESH_TICKS;
    while (arenas->count) {
        uint32_t index = arenas->count - 1;
        struct arena *arena = &arenas->arenas[index];
        for (guint i = 0; i < arena->blocks->len; i++)
            retire(arenas, block_at(arena, i));
        /* This too waits, so no walk takes an old place to be in the new arena. */
        LOCK_SCOPE(&arenas->program->passing);
        if (bpf_map_delete_elem(arenas->program->arenas_fd, &index) != 0)
            return false;
        arenas->total_lines -= arena->lines;
        arenas->count--;
        close_arena(arena);
    }
    return add_arena(arenas, (uint32_t)room);
}

static struct site find_room(struct arenas *arenas, uint32_t lines, bool needed)
{
    struct site site = cheapest_site(arenas, lines);
    if (site.cost > (needed ? COST_RETIRED : COST_FREE) && add_arena(arenas, lines))
        return cheapest_site(arenas, lines);
    if (site.cost == COST_FREE)
        return site;
    if (needed && (is_cold(arenas, site.cost) ? evict(arenas, &site) : start_afresh(arenas, lines)))
        return cheapest_site(arenas, lines);
    return (struct site){0};
}

/* The block that holds @table, and in @index its arena's number. NULL if there is none. */
static struct block *find_block(struct arenas *arenas, const struct table *table, uint32_t *index)
{
    for (*index = 0; *index < arenas->count; ++*index) {
        const struct arena *arena = &arenas->arenas[*index];
        for (guint i = 0; i < arena->blocks->len; i++)
            if (block_at(arena, i)->users && block_at(arena, i)->table == table)
                return block_at(arena, i);
    }
    return NULL;
}

/* As find_block(), for a new block with no users yet. */
static struct block *add_block(struct arenas *arenas, const struct table *table, bool needed,
                               uint32_t *index)
{
    size_t size = table_figures(table).bytes;
    uint32_t lines = (uint32_t)(size / TABLE_LINE_BYTES);
    struct site site = find_room(arenas, lines, needed);
    if (!site.arena)
        return NULL;

    memcpy(site.arena->bytes + (size_t)site.first_line * TABLE_LINE_BYTES, table, size);
    struct block block = {site.first_line, lines, table, NULL};
    g_array_insert_val(site.arena->blocks, site.first_block, block);
    arenas->loaded_lines += lines;
    arenas->peak_lines = MAX(arenas->peak_lines, arenas->loaded_lines);
    *index = (uint32_t)(site.arena - arenas->arenas);
    return block_at(site.arena, site.first_block);
}

/* Whatever the binary had is unloaded, but only once the new table is ready. */
static bool place_table(struct arenas *arenas, uint32_t binary_id, const struct table *table,
                        bool needed)
{
    struct table_slot *slot = slot_of(arenas, binary_id);
    uint32_t index;
    struct block *block =
        find_block(arenas, table, &index) ?: add_block(arenas, table, needed, &index);
    arenas_unload(arenas, binary_id);
    if (!block)
        return false;

    block->users = g_slist_prepend(block->users, GUINT_TO_POINTER(binary_id));
    slot->used_at = needed ? arenas->program->shared->clock : 0;
    __atomic_store_n(&slot->place, table_place(binary_id, index, block->first_line),
                     __ATOMIC_RELEASE);
    return true;
}

bool arenas_load(struct arenas *arenas, uint32_t binary_id, const struct table *table, bool needed)
{
    return !slot_of(arenas, binary_id)->place && place_table(arenas, binary_id, table, needed);
}

void arenas_replace(struct arenas *arenas, uint32_t binary_id, const struct table *table)
{
    if (slot_of(arenas, binary_id)->place)
        place_table(arenas, binary_id, table, true);
}

void arenas_unload(struct arenas *arenas, uint32_t binary_id)
{
    uint64_t where = slot_of(arenas, binary_id)->place;
    const struct arena *arena = &arenas->arenas[(uint8_t)(where >> 32) % MAX_ARENAS];
    for (guint i = 0; where && i < arena->blocks->len; i++)
        if (block_at(arena, i)->first_line == (uint32_t)where)
            remove_user(arenas, block_at(arena, i), binary_id);
}

uint64_t arenas_last_use(const struct arenas *arenas, uint32_t binary_id)
{
    const struct table_slot *slot = slot_of(arenas, binary_id);
    return slot->place ? slot->used_at : 0;
}

uint64_t arenas_peak_bytes(const struct arenas *arenas)
{
    return arenas->peak_lines * TABLE_LINE_BYTES;
}
