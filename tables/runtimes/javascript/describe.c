/*
 * Recognises V8, in node or in libnode. It exports constants for debuggers, but not all that we
 * need, so each version also has a row here.
 */
#include "tables/cfi/sections.h"
#include "tables/runtimes/exports.h"
#include "tables/runtimes/interface.h"
#include "tables/runtimes/javascript/versions.h"

#define MIN_BUILTINS_BYTES (512 << 10)

/* @names are those that a constant has had, with spaces between. False if it has none of them. */
static bool find_constant(const struct image *image, const char *names, uint32_t *value)
{
    g_auto(GStrv) each = g_strsplit(names, " ", 0);
    for (char **name = each; *name; name++) {
        g_autofree char *symbol = g_strconcat("v8dbg_", *name, NULL);
        struct export found = image_export(image, symbol);
        if (found.elf_vaddr) {
            /* A zero takes no room in the file. */
            *value = (uint32_t)span_uint(image_bytes(image, found.elf_vaddr), 0, 4);
            return true;
        }
    }
    return false;
}

static bool take_published(const struct image *image, struct v8_published *published)
{
    enum {
        ABSENT = 0xfff0
    };
    static const struct {
        size_t offset;
        const char *names;
        bool is_optional;
    } constants[] = {
#define AT(field) offsetof(struct v8_published, field)
        {AT(type_shared), "type_SharedFunctionInfo__SHARED_FUNCTION_INFO_TYPE", false},
        {AT(type_script), "type_Script__SCRIPT_TYPE", false},
        {AT(type_scope), "type_ScopeInfo__SCOPE_INFO_TYPE", false},
        {AT(type_debug_info), "type_DebugInfo__DEBUG_INFO_TYPE", false},
        {AT(type_bytecode), "type_BytecodeArray__BYTECODE_ARRAY_TYPE", false},
        {AT(type_bytes), "type_ByteArray__BYTE_ARRAY_TYPE", false},
        {AT(type_trusted_bytes), "type_TrustedByteArray__TRUSTED_BYTE_ARRAY_TYPE", true},
        {AT(type_code), "type_Code__CODE_TYPE", false},
        {AT(type_stream), "type_InstructionStream__INSTRUCTION_STREAM_TYPE type_Code__CODE_TYPE",
         false},
        {AT(type_shared_wrapper),
         "type_SharedFunctionInfoWrapper__SHARED_FUNCTION_INFO_WRAPPER_TYPE", true},
        {AT(stream_header_bytes),
         "class_InstructionStream__instruction_start__uintptr_t "
         "class_Code__instruction_start__uintptr_t",
         false},
        {AT(function_shared), "class_JSFunction__shared__SharedFunctionInfo", false},
        {AT(shared_name),
         "class_SharedFunctionInfo__name_or_scope_info__Object "
         "class_SharedFunctionInfo__name_or_scope_info__Tagged_Object_ "
         "class_SharedFunctionInfo__name_or_scope_info__Tagged_NameOrScopeInfoT_",
         false},
        {AT(shared_script),
         "class_SharedFunctionInfo__script_or_debug_info__HeapObject "
         "class_SharedFunctionInfo__script__Tagged_HeapObject_",
         false},
        {AT(shared_flags), "class_SharedFunctionInfo__flags__int", false},
        {AT(bytecode_data), "class_BytecodeArray__data__uintptr_t", false},
        {AT(scope_first_local), "scopeinfo_idx_first_vars", false},
        {AT(kind_baseline), "CodeKindBaseline", false},
        {AT(frame_wasm), "frametype_WasmFrame", true},
        {AT(frame_wasm_entry), "frametype_CWasmEntryFrame", true},
        {AT(frame_regexp), "frametype_IrregexpFrame", true},
        {AT(frame_builtin_exit), "frametype_BuiltinExitFrame", false},
        {AT(frame_api_exit), "frametype_ApiCallbackExitFrame", true},
#undef AT
    };
    for (size_t i = 0; i < G_N_ELEMENTS(constants); i++) {
        uint32_t value = ABSENT;
        if (!find_constant(image, constants[i].names, &value) && !constants[i].is_optional)
            return false;
        memcpy((char *)published + constants[i].offset, &(uint16_t){(uint16_t)value}, 2);
    }
    return true;
}

/* The built-in functions are the one long stretch of code that has no call frame information. */
static struct file_range find_builtins(const struct image *image)
{
    struct file_range longest = {0};
    struct cfi_index index;
    if (!cfi_index_open(&index, image, cfi_find_eh_frame(image)))
        return longest;
    for (uint64_t start, end, last_end = 0; cfi_index_next(&index, &start, &end); last_end = end) {
        if (!last_end || start < last_end + MIN_BUILTINS_BYTES)
            continue;
        struct file_range gap = image_code_range(image, last_end, start - last_end);
        if (gap.size >= MIN_BUILTINS_BYTES && gap.size > longest.size)
            longest = gap;
    }
    return longest;
}

/*
 * V8's table has a row of sizes for each width of operands. The first bytecodes are four prefixes
 * and the debugger's, with no operand and then one more each, so each row has a known start.
 */
static bool take_bytecode_sizes(struct span table, uint8_t sizes[V8_MAX_BYTECODES])
{
    size_t count = span_find(span_slice(table, 0, V8_MAX_BYTECODES), SPAN("\1\1\1\1\1\3\5\7"));
    if (count >= V8_MAX_BYTECODES ||
        !span_starts_with(span_from(table, 2 * count), SPAN("\1\1\1\1\1\5\11\15")))
        return false;
    for (size_t i = 0; i < count; i++) {
        uint64_t narrow = span_uint(table, i, 1), wide = span_uint(table, count + i, 1);
        sizes[i] = (uint8_t)((narrow & 15) | (wide - narrow) << 4);
    }
    return true;
}

/* Without them, baseline code has no lines. */
static void find_bytecode_sizes(const struct image *image, uint8_t sizes[V8_MAX_BYTECODES])
{
    struct span first_row = SPAN("\1\1\1\1\1\2\3\4\5\5\6");
    for (struct span rest = image->file; rest.size; rest = span_from(rest, 1)) {
        rest = span_from(rest, span_find(rest, first_row));
        if (take_bytecode_sizes(rest, sizes))
            return;
    }
}

static uint32_t version_part(const struct image *image, const char *symbol)
{
    struct export found = image_export(image, symbol);
    return found.elf_vaddr ? (uint32_t)span_uint(image_bytes(image, found.elf_vaddr), 0, 4) : 0;
}

bool javascript_describe(const struct image *image, struct runtime_descriptor *descriptor)
{
    uint32_t field_bytes;
    if (!find_constant(image, "TaggedSize PointerSize", &field_bytes))
        return false;
    uint32_t major = version_part(image, "_ZN2v88internal7Version6major_E");
    uint32_t minor = version_part(image, "_ZN2v88internal7Version6minor_E");
    g_snprintf(descriptor->title, sizeof(descriptor->title), major ? "V8 %u.%u%s" : "V8", major,
               minor, field_bytes == 8 ? "" : " compressed");
    descriptor->flags = RUNTIME_ON_STACK;

    const struct v8_version *version = NULL;
    for (size_t i = 0; i < G_N_ELEMENTS(v8_versions); i++)
        if (v8_versions[i].major == major && v8_versions[i].minor == minor)
            version = &v8_versions[i];
    struct v8_layout layout = {0};
    if (!version || field_bytes != 8 || !take_published(image, &layout.published))
        return true;
    descriptor->loops[0] = find_builtins(image);
    if (!descriptor->loops[0].size)
        return true;
    layout.recipe = version->recipe;
    if (image->machine != EM_X86_64) {
        layout.recipe.wasm_list += version->arm64_wasm_shift;
        layout.misplaces_branches = version->arm64_misplaces_branches;
    }
    find_bytecode_sizes(image, layout.bytecode_sizes);
    memcpy(RUNTIME_LAYOUT(descriptor, struct v8_layout), &layout, sizeof(layout));
    descriptor->flags |= RUNTIME_READABLE;
    return true;
}
