/*
 * What is known of one PHP binary, and what is copied of a PHP function.
 *
 * In PHP's own terms, a frame is a zend_execute_data, a function a zend_function, an op a zend_op,
 * and the globals are executor_globals.
 */
#pragma once

#include "tables/runtimes/descriptor.h"
#include "tables/runtimes/php/versions.h"

/* tools/layouts/php.py names the field that each is the offset of. */
struct php_offsets {
    uint16_t globals_bailout, globals_frame;
    uint16_t function_handler, function_op_count, function_ops, function_file, function_first_line;
    uint16_t generator_frame, generator_delegate, generator_placeholder, generator_flags;
};

struct OVERLAY php_layout {
    uint64_t globals_vaddr;
    /* A program that embeds libphp may have its own copy of the globals. This leads to the one. */
    uint64_t globals_pointer_vaddr;
    struct php_code {
        uint64_t elf_vaddr, size;
    } loop, resume; /* execute_ex() and zend_generator_resume() */
    /* The interpreter keeps its frame and its op in two registers, as it does when GCC built it. */
    uint32_t has_registers;
    struct php_offsets offsets;
};

/* An entry's position is its line, so no table of lines is copied. */
enum php_code_part {
    PHP_PART_CLASS,
    PHP_PART_NAME,
    PHP_PART_FILE
};
enum php_code_number {
    PHP_NUMBER_FIRST_LINE
};
