#include "sampler/heap_ledger.h"

#include <math.h>

/* No call for more can succeed. */
#define LARGEST_SIZE (1ULL << 52)
#define NO_ROW UINT32_MAX

struct allocation {
    uint64_t id; /* first, as the key */
    uint64_t size;
    uint64_t mapped_bytes; /* of a mapping, what is left */
    uint64_t time_ns;
    uint32_t pid, row;
    bool has_ended;
    bool is_void; /* it failed, or moved a mapping that is not ours */
    bool was_mapped;
};

/* What is left of a mapping, in one piece. */
struct piece {
    struct heap_block start;
    uint64_t end;
    struct allocation *allocation;
};

struct row {
    double values[HEAP_COLUMN_COUNT];
};

struct heap_ledger {
    uint64_t interval_bytes;
    GHashTable *allocations; /* by ID */
    GTree *pieces;           /* by start; they never overlap */
    GHashTable *disowned;    /* by PID, an array of struct heap_span */
    GArray *rows;
};

static int compare_numbers(uint64_t a, uint64_t b)
{
    return (a > b) - (a < b);
}

static int compare_spaces(const struct heap_block *a, const struct heap_block *b)
{
    return compare_numbers(a->space.pid, b->space.pid)
               ?: compare_numbers(a->space.birth, b->space.birth);
}

static int compare_starts(const void *left, const void *right, void *unused G_GNUC_UNUSED)
{
    const struct heap_block *a = left, *b = right;
    return compare_spaces(a, b) ?: compare_numbers(a->address, b->address);
}

struct heap_ledger *heap_ledger_new(uint64_t interval_bytes)
{
    struct heap_ledger *ledger = g_new(struct heap_ledger, 1);
    *ledger = (struct heap_ledger){
        interval_bytes,
        g_hash_table_new_full(g_int64_hash, g_int64_equal, g_free, NULL),
        g_tree_new_full(compare_starts, NULL, g_free, NULL),
        g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_array_unref),
        g_array_new(false, true, sizeof(struct row)),
    };
    return ledger;
}

void heap_ledger_free(struct heap_ledger *ledger)
{
    g_tree_unref(ledger->pieces);
    g_hash_table_unref(ledger->allocations);
    g_hash_table_unref(ledger->disowned);
    g_array_unref(ledger->rows);
    g_free(ledger);
}

static struct allocation *allocation_of(struct heap_ledger *ledger, uint64_t id)
{
    struct allocation *allocation = g_hash_table_lookup(ledger->allocations, &id);
    if (!allocation) {
        allocation = g_memdup2(&(struct allocation){id, .row = NO_ROW}, sizeof(*allocation));
        g_hash_table_add(ledger->allocations, allocation);
    }
    return allocation;
}

static uint64_t whole_pages(uint64_t size)
{
    uint64_t page = (uint64_t)getpagesize();
    return (MIN(size, LARGEST_SIZE) + page - 1) & -page;
}

void heap_ledger_disown(struct heap_ledger *ledger, const struct heap_span *span)
{
    void *pid = GUINT_TO_POINTER(span->pid);
    if (!g_hash_table_contains(ledger->disowned, pid))
        g_hash_table_insert(ledger->disowned, pid, g_array_new(false, false, sizeof(*span)));
    g_array_append_vals(g_hash_table_lookup(ledger->disowned, pid), span, 1);
}

static bool is_disowned(const struct heap_ledger *ledger, const struct allocation *allocation)
{
    const GArray *spans = g_hash_table_lookup(ledger->disowned, GUINT_TO_POINTER(allocation->pid));
    for (guint i = 0; spans && i < spans->len; i++) {
        const struct heap_span *span = &g_array_index(spans, struct heap_span, i);
        if (allocation->time_ns >= span->from_ns && allocation->time_ns <= span->until_ns)
            return true;
    }
    return false;
}

/* A sample stands for 1 / p allocations like it, where p was its chance of being taken. */
static void add_to_row(struct heap_ledger *ledger, const struct allocation *allocation)
{
    unsigned doublings = allocation->id % (1U << HEAP_DOUBLINGS_BITS);
    bool is_mapping = doublings == HEAP_IS_MAPPING;
    if (allocation->row == NO_ROW || allocation->is_void || allocation->size >= LARGEST_SIZE ||
        is_mapping != allocation->was_mapped)
        return;
    double size = (double)(is_mapping ? whole_pages(allocation->size) : allocation->size);
    double count =
        is_mapping ? 1 : -1 / expm1(-size / ldexp((double)ledger->interval_bytes, (int)doublings));
    double *values = g_array_index(ledger->rows, struct row, allocation->row).values;
    values[HEAP_ALLOC_OBJECTS] += count;
    values[HEAP_ALLOC_SPACE] += count * size;
    if (allocation->has_ended || is_disowned(ledger, allocation))
        return;
    values[HEAP_INUSE_OBJECTS] += count;
    values[HEAP_INUSE_SPACE] += is_mapping ? (double)allocation->mapped_bytes : count * size;
}

static void settle(struct heap_ledger *ledger, struct allocation *allocation)
{
    if (!allocation->has_ended || allocation->row == NO_ROW)
        return;
    add_to_row(ledger, allocation);
    g_hash_table_remove(ledger->allocations, allocation);
}

static void end(struct heap_ledger *ledger, struct allocation *allocation)
{
    allocation->has_ended = true;
    settle(ledger, allocation);
}

void heap_ledger_add_sample(struct heap_ledger *ledger, uint64_t id, uint64_t size, uint32_t row,
                            uint32_t pid, uint64_t time_ns)
{
    if (row >= ledger->rows->len)
        g_array_set_size(ledger->rows, row + 1);
    struct allocation *allocation = allocation_of(ledger, id);
    allocation->size = size;
    allocation->row = row;
    allocation->pid = pid;
    allocation->time_ns = time_ns;
    settle(ledger, allocation);
}

static void add_piece(struct heap_ledger *ledger, struct piece piece)
{
    if (piece.start.address >= piece.end)
        return;
    piece.allocation->mapped_bytes += piece.end - piece.start.address;
    g_tree_insert(ledger->pieces, g_memdup2(&piece, sizeof(piece)), NULL);
}

/* The last piece that starts before @limit in its address space, or NULL. */
static const struct piece *piece_before(struct heap_ledger *ledger, const struct heap_block *limit)
{
    GTreeNode *after = g_tree_lower_bound(ledger->pieces, limit);
    GTreeNode *node = after ? g_tree_node_previous(after) : g_tree_node_last(ledger->pieces);
    const struct piece *piece = node ? g_tree_node_key(node) : NULL;
    return piece && compare_spaces(&piece->start, limit) == 0 ? piece : NULL;
}

/* Cuts the record's range out of the mappings with an ID below @newest. True if any was there. */
static bool unmap(struct heap_ledger *ledger, const struct heap_record *record, uint64_t newest)
{
    uint64_t first = record->start.address;
    struct heap_block range_end = {record->start.space, first + whole_pages(record->size)};
    struct heap_block limit = range_end;
    bool found = false;
    for (const struct piece *next; first < range_end.address && first % whole_pages(1) == 0 &&
                                   (next = piece_before(ledger, &limit)) && next->end > first;) {
        struct piece piece = *next;
        limit = piece.start;
        if (piece.allocation->id >= newest)
            continue;
        found = true;
        g_tree_remove(ledger->pieces, &piece);
        piece.allocation->mapped_bytes -= piece.end - piece.start.address;
        add_piece(ledger, (struct piece){piece.start, first, piece.allocation});
        add_piece(ledger, (struct piece){range_end, piece.end, piece.allocation});
        if (!piece.allocation->mapped_bytes)
            end(ledger, piece.allocation);
    }
    return found;
}

static void map(struct heap_ledger *ledger, const struct heap_record *record)
{
    unmap(ledger, record, UINT64_MAX);
    struct allocation *allocation = allocation_of(ledger, record->id);
    allocation->was_mapped = true;
    if (allocation->is_void)
        end(ledger, allocation);
    else
        add_piece(ledger,
                  (struct piece){record->start, record->start.address + whole_pages(record->size),
                                 allocation});
}

void heap_ledger_add_record(struct heap_ledger *ledger, const struct heap_record *record)
{
    if (record->outcome == HEAP_MAPPED) {
        map(ledger, record);
    } else if (record->outcome == HEAP_UNMAPPED) {
        unmap(ledger, record, record->id);
    } else if (record->outcome == HEAP_MOVED_AWAY) {
        bool is_ours = unmap(ledger, record, record->id);
        allocation_of(ledger, record->id)->is_void = !is_ours;
    } else {
        struct allocation *allocation = allocation_of(ledger, record->id);
        allocation->is_void = record->outcome == HEAP_FAILED;
        end(ledger, allocation);
    }
}

int64_t *heap_ledger_close(struct heap_ledger *ledger)
{
    GHashTableIter each;
    g_hash_table_iter_init(&each, ledger->allocations);
    for (void *allocation; g_hash_table_iter_next(&each, &allocation, NULL);)
        add_to_row(ledger, allocation);
    size_t count = (size_t)ledger->rows->len * HEAP_COLUMN_COUNT;
    int64_t *values = g_new(int64_t, count + 1);
    for (size_t i = 0; i < count; i++)
        values[i] = llround(((const double *)ledger->rows->data)[i]);
    return values;
}

void heap_ledger_describe(const struct heap_ledger *ledger, struct profile *profile)
{
    string_id count = profile_intern(profile, "count"), bytes = profile_intern(profile, "bytes");
    const struct profile_column columns[] = {
        [HEAP_ALLOC_OBJECTS] = {profile_intern(profile, "alloc_objects"), count},
        [HEAP_ALLOC_SPACE] = {profile_intern(profile, "alloc_space"), bytes},
        [HEAP_INUSE_OBJECTS] = {profile_intern(profile, "inuse_objects"), count},
        [HEAP_INUSE_SPACE] = {profile_intern(profile, "inuse_space"), bytes},
    };
    profile_set_columns(profile, columns, HEAP_COLUMN_COUNT, HEAP_INUSE_SPACE);
    profile->other_period_type = (struct profile_column){profile_intern(profile, "space"), bytes};
    profile->other_period = (int64_t)ledger->interval_bytes;
}
