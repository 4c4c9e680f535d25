/* DWARF register numbers on arm64: x0..x30, then sp. */
#pragma once

enum {
    REG_FP = 29,
    REG_LR = 30,
    REG_SP = 31,
    REG_COUNT = 32,
};
