#define XXH_INLINE_ALL /* for item_set.h */
#include "tables/builder/encode.h"

#include "tables/error.h"
#include "tables/format.h"

/*
 * A longer row is a function's body, whose length few others share, so it ends its run. The value
 * gives the smallest tables on Debian's large programs.
 */
#define SHORT_ROW_MAX_BYTES 10

struct encoder {
    uint32_t code_offset;
    uint32_t *buckets;
    uint32_t bucket_count;
    uint32_t buckets_filled;
    uint32_t *runs;
    uint32_t run_count, run_capacity;
    struct item_set shapes;
    uint32_t *lone_shapes; /* for each rule: 1 + the shape that has only that row, or 0 */
    uint32_t row_count;

    /* The run that is being filled. */
    uint32_t run_offset;
    uint32_t shape_offset; /* after its padding */
    uint32_t run_flags;
    struct table_shape shape;
    uint32_t shape_rows;
};

/* Points the buckets that start before @end_offset, and have no run yet, at the newest. */
static void fill_buckets(struct encoder *encoder, uint32_t end_offset)
{
    uint32_t end =
        (end_offset - encoder->code_offset + TABLE_BUCKET_BYTES - 1) / TABLE_BUCKET_BYTES;
    while (encoder->buckets_filled < end)
        encoder->buckets[encoder->buckets_filled++] = encoder->run_count - 1;
}

static void end_run(struct encoder *encoder, uint32_t end_offset)
{
    uint32_t *known =
        encoder->shape_rows == 1 ? &encoder->lone_shapes[encoder->shape.rules[0]] : &(uint32_t){0};
    if (!*known)
        *known = 1 + item_set_intern(&encoder->shapes, &encoder->shape, sizeof(encoder->shape));
    if (encoder->run_count == encoder->run_capacity) {
        encoder->run_capacity = MAX(2 * encoder->run_capacity, 1024);
        encoder->runs = g_renew(uint32_t, encoder->runs, encoder->run_capacity);
    }
    encoder->runs[encoder->run_count++] = (*known - 1) << RUN_SHAPE_SHIFT | encoder->run_flags |
                                          (encoder->run_offset & RUN_OFFSET_MASK);
    fill_buckets(encoder, end_offset);
    encoder->run_offset = encoder->shape_offset = end_offset;
    encoder->run_flags = 0;
    encoder->shape = (struct table_shape){0};
    encoder->shape_rows = 0;
}

/* Shapes of one row are no more than the rules, so room is kept for them and none is refused. */
static bool run_is_full(const struct encoder *encoder)
{
    return encoder->shape_rows == SHAPE_ROWS ||
           encoder->shapes.count >= TABLE_MAX_SHAPES - TABLE_MAX_RULES;
}

/* Rows arrive in order, and leave no holes. */
static void add_row(struct encoder *encoder, uint32_t start, uint32_t end, uint16_t rule)
{
    while (true) {
        encoder->shape.starts |= (uint32_t)(1ULL << (start - encoder->shape_offset) >> 1);
        encoder->shape.rules[encoder->shape_rows++] = rule;
        if (end - encoder->run_offset <= RUN_MAX_BYTES)
            break;
        start = encoder->run_offset + RUN_MAX_BYTES;
        end_run(encoder, start);
    }
    if (end - start > SHORT_ROW_MAX_BYTES || end - encoder->shape_offset > SHAPE_MAX_START ||
        run_is_full(encoder))
        end_run(encoder, end);
}

/* Ends the open run at @end, after a row of RULE_NONE if nothing reaches that far. */
static void add_gap(struct encoder *encoder, uint32_t start, uint32_t end)
{
    if (start < end)
        add_row(encoder, start, end, 0);
    if (encoder->shape_rows)
        end_run(encoder, end);
}

/* After the function that ends at @offset. Most gaps are padding, which takes no run or row. */
static void add_function(struct encoder *encoder, uint32_t offset,
                         const struct row_function *function, const struct row *rows)
{
    uint32_t gap = function->start_offset - offset;
    bool is_padded = gap > 0 && gap < RUN_ALIGNMENT && function->start_offset % RUN_ALIGNMENT == 0;
    add_gap(encoder, offset, is_padded ? offset : function->start_offset);
    encoder->shape_offset = function->start_offset;
    encoder->run_flags = RUN_STARTS_FUNCTION | (is_padded ? RUN_IS_PADDED : 0);
    for (uint32_t i = 0, start = function->start_offset; start < function->end_offset; i++) {
        uint32_t end = function->end_offset;
        if (i + 1 < function->row_count)
            end = MIN(end, rows[i + 1].file_offset);
        add_row(encoder, start, end, rows[i].rule);
        encoder->row_count++;
        start = end;
    }
}

static void add_functions(struct encoder *encoder, const struct row_set *rows)
{
    const struct row_function *functions = (const struct row_function *)rows->functions->data;
    uint32_t count = rows->functions->len;
    if (count == 0)
        return;

    uint32_t offset = functions[0].start_offset;
    uint32_t size = functions[count - 1].end_offset - offset;
    encoder->code_offset = encoder->run_offset = encoder->shape_offset = offset;
    encoder->bucket_count = (size + TABLE_BUCKET_BYTES - 1) / TABLE_BUCKET_BYTES + 1;
    encoder->buckets = g_new(uint32_t, encoder->bucket_count);
    for (uint32_t i = 0; i < count; i++) {
        add_function(encoder, offset, &functions[i], &rows->rows[functions[i].first_row]);
        offset = functions[i].end_offset;
    }
    /* One byte into the bucket that only ends the last. */
    add_gap(encoder, offset,
            encoder->code_offset + (encoder->bucket_count - 1) * TABLE_BUCKET_BYTES + 1);
}

static struct table_part append_part(GByteArray *table, const void *items, uint32_t count,
                                     size_t item_size)
{
    static const uint8_t padding[TABLE_LINE_BYTES];
    struct table_part part = {table->len / TABLE_LINE_BYTES, count};
    g_byte_array_append(table, items, count * item_size);
    g_byte_array_append(table, padding, -table->len % TABLE_LINE_BYTES);
    return part;
}

static GBytes *assemble(const struct encoder *encoder, const struct row_set *rows)
{
    const struct image *image = rows->image;
    struct table header = {
        .magic = TABLE_MAGIC,
        .version = TABLE_VERSION,
        .machine = image->machine,
        .code_offset = encoder->code_offset,
        .raw_rows = rows->raw_rows,
        .rows = encoder->row_count,
        .functions = rows->functions->len,
    };
    GByteArray *table = g_byte_array_new();
    append_part(table, &header, 1, sizeof(header));
    header.segments =
        append_part(table, image->segments, image->segment_count, sizeof(struct table_segment));
    header.buckets = append_part(table, encoder->buckets, encoder->bucket_count, sizeof(uint32_t));
    header.runs = append_part(table, encoder->runs, encoder->run_count, sizeof(uint32_t));
    header.shapes = (struct table_part){table->len / TABLE_LINE_BYTES, encoder->shapes.count};
    for (uint32_t i = 0; i < encoder->shapes.count; i += SHAPES_PER_LINE)
        append_part(table, (const struct table_shape *)encoder->shapes.items + i,
                    MIN(encoder->shapes.count - i, SHAPES_PER_LINE), sizeof(struct table_shape));
    header.rules = (struct table_part){table->len / TABLE_LINE_BYTES, rows->rules.count};
    for (uint32_t i = 0; i < rows->rules.count; i++)
        append_part(table, (const struct unwind_rule *)rows->rules.items + i, 1,
                    sizeof(struct unwind_rule));
    memcpy(table->data, &header, sizeof(header));
    return g_byte_array_free_to_bytes(table);
}

GBytes *encode_table(const struct row_set *rows)
{
    struct encoder encoder = {.lone_shapes = g_new0(uint32_t, rows->rules.count)};
    add_functions(&encoder, rows);
    GBytes *table = assemble(&encoder, rows);
    g_free(encoder.buckets);
    g_free(encoder.runs);
    g_free(encoder.lone_shapes);
    item_set_clear(&encoder.shapes);
    return table;
}

GBytes *encode_unless_excess(const struct row_set *rows, GError **error)
{
    if (rows->excess)
        g_set_error(error, TABLE_ERROR, 0, "more than %s", rows->excess);
    return rows->excess ? NULL : encode_table(rows);
}
