/* Recognises HotSpot's libjvm, and takes its layout from the tables that it has for debuggers. */
#include "tables/runtimes/exports.h"
#include "tables/runtimes/interface.h"
#include "tables/runtimes/java/layout.h"
#include "tables/runtimes/java/vm_structs.h"

/* What those tables do not say. Only these have been tested, so only these are read. */
static const struct release {
    uint16_t machine, major, bcp_depth, number_bias, sender_reg;
} releases[] = {
    {EM_X86_64, 8, 56, 0, 13},   {EM_X86_64, 11, 64, 0, 13},  {EM_X86_64, 17, 64, 0, 13},
    {EM_X86_64, 21, 64, 1, 13},  {EM_X86_64, 25, 64, 1, 13},  {EM_AARCH64, 17, 72, 0, 13},
    {EM_AARCH64, 21, 72, 1, 19}, {EM_AARCH64, 25, 72, 1, 19},
};

struct lookup {
    GHashTable *numbers;
    bool failed;
};

static uint64_t number_if_any(const struct lookup *lookup, const char *name)
{
    return GPOINTER_TO_SIZE(g_hash_table_lookup(lookup->numbers, name));
}

/* Of the first of the @names, which spaces part, that this build has. */
static uint64_t number_within(struct lookup *lookup, const char *names, uint64_t least,
                              uint64_t most)
{
    g_auto(GStrv) each = g_strsplit(names, " ", -1);
    char **name = each;
    while (name[1] && !g_hash_table_contains(lookup->numbers, *name))
        name++;
    uint64_t number = number_if_any(lookup, *name);
    lookup->failed |=
        !g_hash_table_contains(lookup->numbers, *name) || number < least || number > most;
    return number;
}

static uint32_t global(struct lookup *lookup, const char *names)
{
    return (uint32_t)number_within(lookup, names, 1, UINT32_MAX);
}

/* An offset of 0 may be one that we failed to read, so only a first field may have it. */
static uint16_t field(struct lookup *lookup, const char *names)
{
    return (uint16_t)number_within(lookup, names, 1, JAVA_NO_FIELD - 1);
}

static uint16_t first_field(struct lookup *lookup, const char *names)
{
    return (uint16_t)number_within(lookup, names, 0, 8);
}

/* One that is read from the copy of a blob's header. */
static uint16_t blob_field(struct lookup *lookup, struct java_layout *layout, const char *names,
                           uint16_t size)
{
    if (!names)
        return JAVA_NO_FIELD;
    uint16_t offset = (uint16_t)number_within(lookup, names, 1, JAVA_BLOB_COPY_BYTES - 32);
    layout->nmethod_bytes = MAX(layout->nmethod_bytes, offset + size);
    return offset;
}

static struct java_part part(struct lookup *lookup, struct java_layout *layout, const char *pointer,
                             const char *offset)
{
    return (struct java_part){blob_field(lookup, layout, pointer, 8),
                              blob_field(lookup, layout, offset, 4)};
}

static void find_code_cache(struct lookup *lookup, struct java_layout *layout)
{
    layout->code_heaps = global(lookup, "CodeCache::_heaps CodeCache::_heap");
    layout->interpreter = global(lookup, "AbstractInterpreter::_code");
    layout->call_stub_return = global(lookup, "StubRoutines::_call_stub_return_address");
    layout->array_length =
        first_field(lookup, "GrowableArrayBase::_len GenericGrowableArray::_len");
    layout->array_data = field(lookup, "GrowableArray<int>::_data");
    layout->heap_memory = first_field(lookup, "CodeHeap::_memory");
    layout->heap_segment_map = field(lookup, "CodeHeap::_segmap");
    layout->heap_segment_shift = field(lookup, "CodeHeap::_log2_segment_size");
    layout->space_low = field(lookup, "VirtualSpace::_low");
    layout->space_high = field(lookup, "VirtualSpace::_high");
    layout->block_bytes = (uint16_t)number_within(lookup, "HeapBlock", 8, 16);
    layout->block_used = field(lookup, "HeapBlock::Header::_used");
    layout->queue_buffer = field(lookup, "StubQueue::_stub_buffer");
}

/* Each release has moved these parts, or changed how it points to them. */
static void find_parts(struct lookup *lookup, struct java_layout *layout)
{
    bool has_pointers = layout->major >= 11 && layout->major <= 21, is_apart = layout->major >= 25;
    const char *immutable = is_apart ? "nmethod::_immutable_data" : NULL;
    layout->places = part(lookup, layout, immutable, "nmethod::_scopes_pcs_offset");
    layout->places_end =
        part(lookup, layout, immutable,
             is_apart ? "nmethod::_scopes_data_offset" : "nmethod::_dependencies_offset");
    layout->metadata =
        is_apart ? part(lookup, layout, "CodeBlob::_mutable_data", "CodeBlob::_relocation_size")
                 : part(lookup, layout, NULL, "nmethod::_metadata_offset");
    struct java_part *handlers = layout->deopt_handlers;
    if (has_pointers) {
        layout->code = part(lookup, layout, "CodeBlob::_code_begin", NULL);
        layout->scopes = part(lookup, layout, "CompiledMethod::_scopes_data_begin", NULL);
        handlers[0] = part(lookup, layout, "CompiledMethod::_deopt_handler_begin", NULL);
        handlers[1] = part(lookup, layout, "CompiledMethod::_deopt_mh_handler_begin", NULL);
        return;
    }
    layout->code = part(lookup, layout, NULL, "CodeBlob::_code_offset");
    layout->scopes = part(lookup, layout, immutable, "nmethod::_scopes_data_offset");
    handlers[0] =
        part(lookup, layout, NULL, "nmethod::_deopt_handler_offset nmethod::_deoptimize_offset");
    handlers[1] = part(lookup, layout, NULL,
                       "nmethod::_deopt_mh_handler_offset nmethod::_deoptimize_mh_offset");
}

static void find_blobs(struct lookup *lookup, struct java_layout *layout)
{
    layout->blob_bytes = (uint16_t)number_within(lookup, "CodeBlob", 1, JAVA_BLOB_COPY_BYTES / 2);
    layout->blob_size = blob_field(lookup, layout, "CodeBlob::_size", 4);
    layout->blob_header_size = blob_field(lookup, layout, "CodeBlob::_header_size", 2);
    layout->blob_frame_words = blob_field(lookup, layout, "CodeBlob::_frame_size", 4);
    layout->blob_frame_complete = blob_field(lookup, layout, "CodeBlob::_frame_complete_offset", 2);
    layout->nmethod_method =
        blob_field(lookup, layout, "nmethod::_method CompiledMethod::_method", 8);
    layout->nmethod_id = blob_field(lookup, layout, "nmethod::_compile_id", 4);
    layout->nmethod_original_pc = blob_field(lookup, layout, "nmethod::_orig_pc_offset", 4);
    find_parts(lookup, layout);
    /* The stepper has its own struct for these. */
    number_within(lookup, "PcDesc", 16, 16);
    number_within(lookup, "PcDesc::_scope_decode_offset", 4, 4);
}

static void find_methods(struct lookup *lookup, struct java_layout *layout)
{
    layout->method_constant = field(lookup, "Method::_constMethod");
    layout->constant_bytes =
        (uint16_t)number_within(lookup, "ConstMethod", 1, JAVA_METHOD_COPY_BYTES);
    layout->constant_pool = field(lookup, "ConstMethod::_constants");
    layout->constant_words = field(lookup, "ConstMethod::_constMethod_size");
    layout->constant_flags = field(lookup, "ConstMethod::_flags ConstMethod::_flags._flags");
    layout->constant_code_size = field(lookup, "ConstMethod::_code_size");
    layout->constant_name = field(lookup, "ConstMethod::_name_index");
    layout->class_pool = field(lookup, "InstanceKlass::_constants");
    layout->pool_holder = field(lookup, "ConstantPool::_pool_holder");
    layout->pool_bytes = field(lookup, "ConstantPool");
    layout->class_name = field(lookup, "Klass::_name");
    layout->source_index =
        field(lookup, layout->major <= 11 ? "InstanceKlass::_source_file_name_index"
                                          : "ConstantPool::_source_file_name_index");
    layout->symbol_length = first_field(lookup, "Symbol::_length");
    layout->symbol_body = field(lookup, "Symbol::_body");

    layout->collected_heap = global(lookup, "Universe::_collectedHeap");
    layout->collections = field(lookup, "CollectedHeap::_total_collections");
    layout->uncounted_collectors[0] =
        (uint32_t)number_if_any(lookup, "ShenandoahHeapRegion::RegionSizeBytes");
    layout->uncounted_collectors[1] =
        (uint32_t)number_if_any(lookup, "ConcurrentMarkSweepThread::_collector");
}

static void find_threads(struct lookup *lookup, struct java_layout *layout)
{
    if (layout->major <= 11) {
        layout->threads = global(lookup, "Threads::_thread_list");
        layout->thread_next = field(lookup, "JavaThread::_next");
    } else {
        layout->threads = global(lookup, "ThreadsSMRSupport::_java_thread_list");
        layout->list_length = field(lookup, "ThreadsList::_length");
        layout->list_threads = field(lookup, "ThreadsList::_threads");
    }
    if (layout->major >= 21) {
        layout->heap_base =
            global(lookup, "CompressedOops::_base CompressedOops::_narrow_oop._base");
        layout->heap_shift =
            global(lookup, "CompressedOops::_shift CompressedOops::_narrow_oop._shift");
    }
    layout->thread_stack_base = field(lookup, "JavaThread::_stack_base");
    layout->thread_stack_size = field(lookup, "JavaThread::_stack_size");
    layout->thread_anchor = field(lookup, "JavaThread::_anchor");
    layout->wrapper_anchor = field(lookup, "JavaCallWrapper::_anchor");
    /* The stepper has its own struct for these too. */
    number_within(lookup, "JavaFrameAnchor::_last_Java_pc", 8, 8);
    number_within(lookup, "JavaFrameAnchor::_last_Java_fp", 16, 16);
}

/* From "Server VM (17.0.15+6) for linux-amd64 JRE (17.0.15+6), built on". 0 if there is none. */
static unsigned find_version(const struct image *image, struct runtime_descriptor *descriptor)
{
    g_strlcpy(descriptor->title, "HotSpot", sizeof(descriptor->title));
    size_t end = span_find(image->file, SPAN("), built on ")), start = end;
    while (start && end - start < 128 && span_uint(image->file, start - 1, 1) != '(')
        start--;
    struct span text = span_slice(image->file, start, end - start);
    g_autofree char *version = g_strndup((const char *)text.bytes, text.size);
    if (!version || end == image->file.size)
        return 0;
    version[strspn(version, "0123456789._")] = 0;
    g_snprintf(descriptor->title, sizeof(descriptor->title), "Java %s", version);
    return (unsigned)g_ascii_strtoull(version + (g_str_has_prefix(version, "1.") ? 2 : 0), NULL,
                                      10);
}

bool java_describe(const struct image *image, struct runtime_descriptor *descriptor)
{
    if (!image_export(image, "gHotSpotVMStructs").elf_vaddr)
        return false;
    descriptor->flags = RUNTIME_ON_STACK;
    unsigned major = find_version(image, descriptor);
    const struct release *release = releases, *end = releases + G_N_ELEMENTS(releases);
    while (release < end && (release->major != major || release->machine != image->machine))
        release++;
    if (release == end)
        return true;

    g_autoptr(GHashTable) numbers = vm_structs_read(image);
    struct lookup lookup = {numbers, false};
    struct java_layout *layout = RUNTIME_LAYOUT(descriptor, struct java_layout);
    layout->major = release->major;
    layout->bcp_depth = release->bcp_depth;
    layout->number_bias = release->number_bias;
    layout->sender_reg = release->sender_reg;
    find_code_cache(&lookup, layout);
    find_blobs(&lookup, layout);
    find_methods(&lookup, layout);
    find_threads(&lookup, layout);
    if (lookup.failed)
        memset(layout, 0, sizeof(*layout));
    else
        descriptor->flags |= RUNTIME_READABLE;
    return true;
}
