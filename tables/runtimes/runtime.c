#include "tables/runtimes/runtime.h"

#include "tables/runtimes/exports.h"

#include <string.h>

static const struct runtime {
    const char *name;
    bool (*describe)(const struct image *, struct runtime_descriptor *);
    bool (*decode)(const struct copied_code *, const uint32_t *, size_t, struct decoded_function *,
                   uint32_t *);
} runtimes[RUNTIME_OTHER] = {
#define X(NAME, name) [RUNTIME_##NAME] = {#name, name##_describe, name##_decode},
    RUNTIMES(X)
#undef X
};

static const struct {
    const char *symbol, *title;
} others[] = {
    {"perl_run", "Perl"},    {"luaJIT_setmode", "LuaJIT"},
    {"lua_newstate", "Lua"}, {"Tcl_EvalObjv", "Tcl"},
    {"Rf_eval", "R"},        {"pypy_main_startup", "PyPy"},
};

static enum runtime_kind recognise(const struct image *image, struct runtime_descriptor *descriptor)
{
    for (enum runtime_kind kind = RUNTIME_NONE + 1; kind < RUNTIME_OTHER; kind++)
        if (runtimes[kind].describe(image, descriptor))
            return kind;
    for (size_t i = 0; i < G_N_ELEMENTS(others); i++) {
        if (image_export(image, others[i].symbol).elf_vaddr) {
            g_strlcpy(descriptor->title, others[i].title, sizeof(descriptor->title));
            return RUNTIME_OTHER;
        }
    }
    return RUNTIME_NONE;
}

void runtime_describe(Elf *elf, struct runtime_descriptor *descriptor)
{
    struct image image;
    *descriptor = (struct runtime_descriptor){0};
    if (!image_open(&image, elf, NULL) || image.pointer_size != 8)
        return;
    descriptor->kind = recognise(&image, descriptor);
    for (size_t i = 0; descriptor->kind && i < MIN(image.segment_count, RUNTIME_SEGMENTS); i++) {
        const struct table_segment *segment = &image.segments[i];
        descriptor->segments[i] =
            (struct runtime_segment){{segment->file_offset, segment->size}, segment->elf_vaddr};
    }
}

const char *runtime_name(uint32_t kind)
{
    return kind < RUNTIME_OTHER ? runtimes[kind].name : NULL;
}

bool copied_code_open(struct span record, struct copied_code *code)
{
    struct language_code head;
    size_t at = offsetof(struct language_code, bytes);
    if (record.size < at)
        return false;
    memcpy(&head, record.bytes, at);
    code->runtime = head.runtime;
    memcpy(code->numbers, head.numbers, sizeof(code->numbers));
    for (int part = 0; part < CODE_PARTS; at += head.part_bytes[part++])
        code->parts[part] = span_slice(record, at, head.part_bytes[part]);
    return at == record.size;
}

bool runtime_decode(const struct copied_code *code, const uint32_t *positions, size_t count,
                    struct decoded_function *function, uint32_t *lines)
{
    return runtime_name(code->runtime) &&
           runtimes[code->runtime].decode(code, positions, count, function, lines);
}
