/* The registers that PHP's interpreter reserves on arm64, by DWARF number. */
#pragma once

enum {
    PHP_REG_FRAME = 27,
    PHP_REG_OP = 28
};
