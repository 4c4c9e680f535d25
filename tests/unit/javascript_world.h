/* A V8 that is made up, for unit tests and the fuzzer. Include language_world.h first. */
#pragma once

#include "tables/runtimes/javascript/versions.h"

enum v8_world_type {
    WORLD_STRING = 8,
    WORLD_JOINED_STRING = 9,
    WORLD_SHARED = 200,
    WORLD_SCRIPT,
    WORLD_SCOPE,
    WORLD_BYTECODE,
    WORLD_BYTES,
    WORLD_CODE,
    WORLD_STREAM,
    WORLD_OTHER,
};

#define WORLD_BASELINE 10

static inline void v8_world_describe(struct runtime_descriptor *runtime, size_t version)
{
    runtime->kind = RUNTIME_JAVASCRIPT;
    runtime->flags = RUNTIME_READABLE | RUNTIME_ON_STACK;
    runtime->loops[0] = (struct file_range){1, 256};
    struct v8_layout *layout = RUNTIME_LAYOUT(runtime, struct v8_layout);
    *layout = (struct v8_layout){
        .published = {.type_shared = WORLD_SHARED,
                      .type_script = WORLD_SCRIPT,
                      .type_scope = WORLD_SCOPE,
                      .type_debug_info = 300,
                      .type_bytecode = WORLD_BYTECODE,
                      .type_bytes = WORLD_BYTES,
                      .type_trusted_bytes = 301,
                      .type_code = WORLD_CODE,
                      .type_stream = WORLD_STREAM,
                      .type_shared_wrapper = 302,
                      .stream_header_bytes = 32,
                      .function_shared = 8,
                      .shared_name = 16,
                      .shared_script = 24,
                      .shared_flags = 32,
                      .bytecode_data = 64,
                      .scope_first_local = 3,
                      .kind_baseline = WORLD_BASELINE,
                      .frame_wasm = 4,
                      .frame_wasm_entry = 10,
                      .frame_regexp = 29,
                      .frame_builtin_exit = 26},
        .recipe = v8_versions[version].recipe,
    };
    memset(layout->bytecode_sizes, 0x12, sizeof(layout->bytecode_sizes));
}
