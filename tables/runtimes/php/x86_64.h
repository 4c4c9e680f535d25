/* The registers that PHP's interpreter reserves on x86-64, by DWARF number. */
#pragma once

enum {
    PHP_REG_FRAME = 14,
    PHP_REG_OP = 15
};
