#include "import/perf_record.h"

#define WORD sizeof(uint64_t)

static uint64_t words_for(uint64_t flags, uint64_t among)
{
    return (uint64_t)__builtin_popcountll(flags & among);
}

static struct span read_words(struct cursor *cursor, uint64_t count)
{
    return cursor_span(cursor, MIN(count, UINT32_MAX) * WORD);
}

/* Fields that are there only if the event asked for them. */
static uint64_t optional_word(struct cursor *cursor, uint64_t fields, uint64_t field)
{
    return fields & field ? cursor_u64(cursor) : 0;
}

/* perf keeps the ID at one place in the records of all events, so the first event tells where. */
static struct perf_event *find_event(const struct perf_meta *meta, struct span body, bool is_sample)
{
    struct perf_event *first = meta->events->pdata[0];
    uint64_t fields = first->attr.sample_type;
    if (meta->events->len == 1 || !(fields & (PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_ID)))
        return first;

    uint64_t beside = is_sample
                          ? PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_ADDR
                          : PERF_SAMPLE_STREAM_ID | PERF_SAMPLE_CPU;
    uint64_t offset = fields & PERF_SAMPLE_IDENTIFIER ? 0 : words_for(fields, beside) * WORD;
    uint64_t id = span_uint(body, is_sample ? offset : body.size - WORD - offset, WORD);
    /* The records that perf makes up for running processes have no ID. */
    return g_hash_table_lookup(meta->events_by_id, GSIZE_TO_POINTER(id))
               ?: (is_sample ? NULL : first);
}

static void skip_counters(struct cursor *cursor, uint64_t format)
{
    uint64_t count = format & PERF_FORMAT_GROUP ? cursor_u64(cursor) : 1;
    read_words(cursor,
               words_for(format, PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING));
    read_words(cursor, count * (1 + words_for(format, PERF_FORMAT_ID | PERF_FORMAT_LOST)));
}

static void skip_branches(struct cursor *cursor, uint64_t branch_fields)
{
    const uint64_t with_counters = 1 << 19; /* PERF_SAMPLE_BRANCH_COUNTERS, from Linux 6.8 */
    uint64_t count = cursor_u64(cursor);
    optional_word(cursor, branch_fields, PERF_SAMPLE_BRANCH_HW_INDEX);
    read_words(cursor, count * (branch_fields & with_counters ? 4 : 3));
}

static struct span read_regs(struct cursor *cursor, uint64_t mask, uint64_t *abi)
{
    *abi = cursor_u64(cursor);
    return read_words(cursor, *abi ? words_for(mask, mask) : 0);
}

static void read_stack(struct cursor *cursor, struct perf_record *record)
{
    struct span room = cursor_span(cursor, cursor_u64(cursor));
    uint64_t used = room.size ? cursor_u64(cursor) : 0;
    record->parts[PART_STACK] = span_slice(room, 0, used);
    record->sample.stack_cut = used > 0 && used >= room.size;
}

static void decode_sample(struct cursor *cursor, struct perf_event *event,
                          struct perf_record *record)
{
    const struct perf_event_attr *attr = &event->attr;
    uint64_t fields = attr->sample_type;
    struct perf_sample *sample = &record->sample;
    sample->event = event;

    optional_word(cursor, fields, PERF_SAMPLE_IDENTIFIER);
    sample->runtime_pc = optional_word(cursor, fields, PERF_SAMPLE_IP);
    uint64_t task = optional_word(cursor, fields, PERF_SAMPLE_TID);
    record->pid = (uint32_t)task;
    record->tid = (uint32_t)(task >> 32);
    record->time_ns = optional_word(cursor, fields, PERF_SAMPLE_TIME);
    read_words(cursor, words_for(fields, PERF_SAMPLE_ADDR | PERF_SAMPLE_ID | PERF_SAMPLE_STREAM_ID |
                                             PERF_SAMPLE_CPU));
    sample->period =
        optional_word(cursor, fields, PERF_SAMPLE_PERIOD) ?: (attr->freq ? 1 : attr->sample_period);
    if (fields & PERF_SAMPLE_READ)
        skip_counters(cursor, attr->read_format);
    record->parts[PART_CALL_CHAIN] =
        read_words(cursor, optional_word(cursor, fields, PERF_SAMPLE_CALLCHAIN));
    if (fields & PERF_SAMPLE_RAW)
        cursor_span(cursor, cursor_u32(cursor));
    if (fields & PERF_SAMPLE_BRANCH_STACK)
        skip_branches(cursor, attr->branch_sample_type);
    if (fields & PERF_SAMPLE_REGS_USER)
        record->parts[PART_REGS] = read_regs(cursor, attr->sample_regs_user, &sample->regs_abi);
    if (fields & PERF_SAMPLE_STACK_USER)
        read_stack(cursor, record);

    read_words(cursor, words_for(fields, PERF_SAMPLE_WEIGHT_TYPE | PERF_SAMPLE_DATA_SRC |
                                             PERF_SAMPLE_TRANSACTION));
    if (fields & PERF_SAMPLE_REGS_INTR)
        read_regs(cursor, attr->sample_regs_intr, &(uint64_t){0});
    optional_word(cursor, fields, PERF_SAMPLE_PHYS_ADDR);
    sample->cgroup_id = optional_word(cursor, fields, PERF_SAMPLE_CGROUP);
}

static void read_text(struct cursor *cursor, struct perf_record *record)
{
    struct span rest = {cursor->next, cursor_left(cursor)};
    record->parts[PART_TEXT] = cursor_span(cursor, span_find(rest, SPAN("\0")) + 1);
}

static void read_file_id(struct cursor *cursor, uint16_t misc, struct perf_file_id *file)
{
    if (misc & PERF_RECORD_MISC_MMAP_BUILD_ID) {
        uint8_t size = (uint8_t)cursor_u32(cursor);
        struct span id = span_slice(cursor_span(cursor, 20), 0, size);
        file->build_id_size = (uint8_t)id.size;
        if (id.size)
            memcpy(file->build_id, id.bytes, id.size);
    } else {
        file->device = cursor_u64(cursor);
        file->inode_number = cursor_u64(cursor);
        file->generation = cursor_u64(cursor);
    }
}

static void decode_mapping(struct cursor *cursor, struct perf_record *record)
{
    record->mapping.runtime_start = cursor_u64(cursor);
    record->mapping.size = cursor_u64(cursor);
    record->mapping.file_offset = cursor_u64(cursor);
    if (record->type == PERF_RECORD_MMAP2) {
        read_file_id(cursor, record->misc, &record->mapping.file);
        cursor_u64(cursor); /* its protection and flags */
    }
    read_text(cursor, record);
    record->type = record->misc & PERF_RECORD_MISC_MMAP_DATA ? 0 : PERF_RECORD_MMAP;
}

static void decode_side_record(struct cursor *cursor, struct perf_record *record)
{
    switch (record->type) {
    case PERF_RECORD_MMAP:
    case PERF_RECORD_MMAP2:
    case PERF_RECORD_COMM:
        record->pid = cursor_u32(cursor);
        record->tid = cursor_u32(cursor);
        (record->type == PERF_RECORD_COMM ? read_text : decode_mapping)(cursor, record);
        break;
    case PERF_RECORD_FORK:
    case PERF_RECORD_EXIT:
        record->pid = cursor_u32(cursor);
        record->parent_pid = cursor_u32(cursor);
        record->tid = cursor_u32(cursor);
        record->parent_tid = cursor_u32(cursor);
        break;
    case PERF_RECORD_CGROUP:
        record->cgroup_id = cursor_u64(cursor);
        read_text(cursor, record);
        break;
    case PERF_RECORD_LOST:
        cursor_u64(cursor);
        record->lost = cursor_u64(cursor);
        break;
    case RECORD_CALLCHAIN_DEFERRED:
        record->cookie = cursor_u64(cursor);
        record->parts[PART_CALL_CHAIN] = read_words(cursor, cursor_u64(cursor));
        break;
    case PERF_RECORD_THROTTLE:
        break;
    default:
        record->type = 0;
    }
}

/* Other records end with some of a sample's fields. @field is the thread or the time. */
static uint64_t trailing_word(const struct perf_event_attr *attr, struct span body, uint64_t field)
{
    if (!attr->sample_id_all || !(attr->sample_type & field))
        return 0;
    uint64_t from_end = words_for(attr->sample_type, field | PERF_SAMPLE_TIME | PERF_SAMPLE_ID |
                                                         PERF_SAMPLE_STREAM_ID | PERF_SAMPLE_CPU |
                                                         PERF_SAMPLE_IDENTIFIER);
    return span_uint(body, body.size - from_end * WORD, WORD);
}

bool perf_record_decode(const struct perf_meta *meta, struct span raw, struct perf_record *record)
{
    *record = (struct perf_record){
        .type = (uint32_t)span_uint(raw, 0, 4),
        .misc = (uint16_t)span_uint(raw, offsetof(struct perf_event_header, misc), 2),
    };
    struct span body = span_from(raw, sizeof(struct perf_event_header));
    bool is_sample = record->type == PERF_RECORD_SAMPLE;
    struct perf_event *event = meta->events->len ? find_event(meta, body, is_sample) : NULL;
    if (!event)
        return false;

    struct cursor cursor = cursor_over(body);
    if (is_sample) {
        decode_sample(&cursor, event, record);
    } else {
        decode_side_record(&cursor, record);
        record->time_ns = trailing_word(&event->attr, body, PERF_SAMPLE_TIME);
    }
    if (record->type == RECORD_CALLCHAIN_DEFERRED)
        record->tid = (uint32_t)(trailing_word(&event->attr, body, PERF_SAMPLE_TID) >> 32);
    return !cursor.failed;
}

static size_t aligned(size_t size)
{
    return (size + WORD - 1) & ~(WORD - 1);
}

struct perf_record *perf_record_copy(const struct perf_record *record, size_t *bytes)
{
    *bytes = sizeof(*record);
    for (int i = 0; i < PERF_PART_COUNT; i++)
        *bytes += aligned(record->parts[i].size);
    struct perf_record *copy = g_rc_box_alloc(*bytes);
    *copy = *record;

    uint8_t *next = (uint8_t *)(copy + 1);
    for (struct span *part = copy->parts; part < copy->parts + PERF_PART_COUNT; part++) {
        if (part->size)
            part->bytes = memcpy(next, part->bytes, part->size);
        next += aligned(part->size);
    }
    return copy;
}

/* A chain is addresses, with a marker before each context's. */
struct span perf_record_chain(const struct perf_record *record, uint64_t context)
{
    struct span chain = record->parts[PART_CALL_CHAIN], part = {0};
    bool inside = false;
    for (size_t offset = 0; offset < chain.size; offset += WORD) {
        uint64_t word = span_uint(chain, offset, WORD);
        if (word < (uint64_t)PERF_CONTEXT_MAX)
            part.size += inside ? WORD : 0;
        else if ((inside = word == context))
            part = (struct span){chain.bytes + offset + WORD, 0};
    }
    return part;
}
