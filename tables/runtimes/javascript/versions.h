/* What each version of V8 does not publish. `tools/test runtimes` proves every row. */
#pragma once

#include "tables/runtimes/javascript/layout.h"

/* clang-format off */
static const struct v8_version {
    uint16_t major, minor;
    /* On arm64 glibc's mutexes are larger, which moves the recipe's wasm_list by so many bytes. */
    uint8_t arm64_wasm_shift;
    bool arm64_misplaces_branches;
    struct v8_recipe recipe;
} v8_versions[] = {
    {10, 2, 8, false, { /* node 18 */
        .code_deopt_data = 16, .code_positions = 24, .code_flags = 48,
        .code_size = 40, .deopt_literals = 2, .deopt_shared = 6, .deopt_inlinings = 7,
        .bytecode_positions = 32, .position_flag_bits = 1,
        .wasm_path = {208, 24}, .wasm_list = 464, .wasm_bytes = 312,
        .wasm_code_size = 32, .wasm_code_number = 48}},
    {11, 3, 8, false, { /* node 20 */
        .stream_code = 8, .code_deopt_data = 16, .code_positions = 24,
        .code_flags = 48, .code_size = 56, .deopt_literals = 2, .deopt_shared = 6,
        .deopt_inlinings = 7, .bytecode_positions = 32, .position_flag_bits = 1,
        .wasm_path = {208, 24}, .wasm_list = 352, .wasm_bytes = 200,
        .wasm_code_size = 24, .wasm_code_number = 44}},
    {12, 4, 16, true, { /* node 22 */
        .stream_code = 8, .code_deopt_data = 8, .code_positions = 16,
        .code_flags = 48, .code_size = 52, .deopt_literals = 2, .deopt_shared = 6,
        .deopt_inlinings = 7, .bytecode_positions = 24, .position_flag_bits = 1,
        .maglev_extra_bytes = 8, .operation_count = 40, .first_begin = 12,
        .operand_counts = "5333213432103311111111111111111101111121",
        .wasm_path = {160, 32, 24}, .wasm_list = 440, .wasm_bytes = 200,
        .wasm_code_size = 24, .wasm_code_number = 44}},
    {13, 6, 0, false, { /* node 24 */
        .stream_code = 8, .code_deopt_data = 8, .code_positions = 16,
        .code_flags = 52, .code_size = 56, .deopt_literals = 3, .deopt_shared = 7,
        .deopt_inlinings = 8, .bytecode_positions = 24, .position_flag_bits = 1, .scope_start = 32,
        .safepoints_length = 4, .maglev_extra_bytes = 4, .operation_count = 45, .first_begin = 14,
        .operand_counts = "643321343331003311101111111111111111101111121",
        .wasm_path = {264}, .wasm_list = 360, .wasm_bytes = 240,
        .wasm_code_size = 32, .wasm_code_number = 56}},
    {14, 6, 0, false, { /* node 26 */
        .stream_code = 8, .code_deopt_data = 8, .code_positions = 16,
        .code_flags = 52, .code_size = 56, .deopt_literals = 3, .deopt_shared = 7,
        .deopt_inlinings = 8, .bytecode_positions = 24, .position_flag_bits = 2, .scope_start = 32,
        .safepoints_length = 4, .maglev_extra_bytes = 4, .operation_count = 45, .first_begin = 14,
        .operand_counts = "643321343331003311101111111111111111101111121",
        .wasm_path = {216}, .wasm_list = 352, .wasm_bytes = 232,
        .wasm_code_size = 32, .wasm_code_number = 56}},
};
/* clang-format on */
