/* For frame_size.h, which reads no arm64 code. */
#pragma once

#include "tables/frame_size_state.h"

enum {
    ARCH_SIZES_FRAMES = false,
    ARCH_EPILOGUE_KEY = 0,
    ARCH_PROLOGUE_KEY = 0,
    ARCH_PROLOGUE_KEY_AT = 0,
};

#define arch_released_bytes(code) 0
#define arch_extend_epilogue(edge, before) false
#define arch_begin_prologue(edge, code) false
#define arch_extend_prologue(edge, before) false
