#include "tables/packed_section.h"

#include "tables/error.h"

#include <elf.h>
#include <isa-l/igzip_lib.h>
#include <zstd.h>

/* Debian 12's elf.h lacks it. */
#ifndef ELFCOMPRESS_ZSTD
#define ELFCOMPRESS_ZSTD 2
#endif

/* Small enough to stay in the CPU's cache until it is written. */
#define PIECE_BYTES (256 << 10)

G_DEFINE_AUTOPTR_CLEANUP_FUNC(ZSTD_DCtx, ZSTD_freeDCtx)

/* libelf 0.188 knows no zstd, and copies a whole section to read a header that is not aligned. */
struct packed_section packed_section_read(struct span stored, uint64_t flags, const char *name,
                                          unsigned word_size)
{
    /* An Elf32_Chdr or Elf64_Chdr is three words: type, size and alignment. */
    if (flags & SHF_COMPRESSED)
        return (struct packed_section){span_from(stored, 3UL * word_size), span_uint(stored, 0, 4),
                                       span_uint(stored, word_size, word_size)};
    /* "ZLIB", and the size. */
    if (g_str_has_prefix(name, ".zdebug"))
        return (struct packed_section){span_from(stored, 12), ELFCOMPRESS_ZLIB,
                                       GUINT64_FROM_BE(span_uint(stored, 4, 8))};
    return (struct packed_section){.bytes = stored};
}

enum step {
    STEP_MORE,
    STEP_END,
    STEP_DAMAGED,
};

/* ISA-L inflates about three times as fast as zlib. */
static enum step step_zlib(struct inflate_state *state, struct cursor *input, uint8_t *piece,
                           size_t *size)
{
    state->next_in = (uint8_t *)input->next;
    state->avail_in = (uint32_t)MIN(cursor_left(input), 1U << 30);
    state->next_out = piece;
    state->avail_out = PIECE_BYTES;
    if (isal_inflate(state) != ISAL_DECOMP_OK)
        return STEP_DAMAGED;
    input->next = state->next_in;
    *size = PIECE_BYTES - state->avail_out;
    return state->block_state == ISAL_BLOCK_FINISH ? STEP_END : STEP_MORE;
}

/* Linkers that compress in parallel write several frames. */
static enum step step_zstd(ZSTD_DCtx *state, struct cursor *input, void *piece, size_t *size)
{
    ZSTD_inBuffer in = {input->next, cursor_left(input), 0};
    ZSTD_outBuffer out = {piece, PIECE_BYTES, 0};
    size_t wanted = ZSTD_decompressStream(state, &out, &in);
    if (ZSTD_isError(wanted))
        return STEP_DAMAGED;
    cursor_span(input, in.pos);
    *size = out.pos;
    return wanted == 0 && !cursor_left(input) ? STEP_END : STEP_MORE;
}

bool packed_section_inflate(const struct packed_section *section, inflate_sink sink, void *context,
                            GError **error)
{
    if (section->format != ELFCOMPRESS_ZLIB && section->format != ELFCOMPRESS_ZSTD)
        return table_fail(error, "a section is compressed in a format other than zlib or zstd");
    g_autofree uint8_t *piece = g_malloc(PIECE_BYTES);
    g_autoptr(ZSTD_DCtx) zstd = section->format == ELFCOMPRESS_ZSTD ? ZSTD_createDCtx() : NULL;
    g_autofree struct inflate_state *zlib = g_new(struct inflate_state, 1);
    isal_inflate_init(zlib);
    zlib->crc_flag = ISAL_ZLIB;

    struct cursor input = cursor_over(section->bytes);
    uint64_t left = section->size;
    for (;;) {
        const uint8_t *start = input.next;
        size_t size = 0;
        enum step step =
            zstd ? step_zstd(zstd, &input, piece, &size) : step_zlib(zlib, &input, piece, &size);
        bool stuck = step == STEP_MORE && size == 0 && input.next == start;
        if (step == STEP_DAMAGED || stuck || size > left || (step == STEP_END && size < left))
            return table_fail(error, "a compressed section is damaged or cut short");
        left -= size;
        if (!sink(piece, size, context, error))
            return false;
        if (step == STEP_END)
            return true;
    }
}

static bool append(const void *bytes, size_t size, void *context, GError **error G_GNUC_UNUSED)
{
    uint8_t **end = context;
    *end = mempcpy(*end, bytes, size);
    return true;
}

GBytes *packed_section_contents(const struct packed_section *section)
{
    if (!section->format)
        return g_bytes_new_static(section->bytes.bytes, section->bytes.size);
    g_autofree uint8_t *bytes = g_try_malloc(section->size);
    uint8_t *end = bytes;
    if (!bytes || !packed_section_inflate(section, append, &end, NULL))
        return NULL;
    return g_bytes_new_take(g_steal_pointer(&bytes), section->size);
}
