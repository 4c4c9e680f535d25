/*
 * A PHP function's key and names.
 *
 * Every request reuses the last one's memory, and every closure has its own copy of its function,
 * so an address says nothing. The key is made of the names instead, by the hashes that PHP keeps in
 * its strings.
 */
#pragma once

#include "tables/runtimes/php/layout.h"
#include "tables/runtimes/window.h"

#define PHP_TAIL_WORDS 8
#define PHP_MAX_NAME_BYTES 1024
#define PHP_MAX_DELEGATORS 320

struct php_function {
    uint64_t address;
    uint64_t key; /* 0 if its names could not be read */
    uint64_t name, class_entry, file;
    uint64_t ops, ops_bytes;
    uint32_t first_line;
    bool is_internal;
    bool is_hidden; /* it stands in for a call, and PHP's own backtraces leave it out */
    bool starts_fiber;
};

/* Neighbouring frames often share these. They last for one walk. */
struct php_recent {
    uint64_t class_entry, class_name, class_digest;
    uint64_t file, file_digest;
};

struct OVERLAY php_scratch {
    uint64_t tail[PHP_TAIL_WORDS];
    struct window frames, functions, strings, others;
    uint64_t delegators[PHP_MAX_DELEGATORS]; /* for step.h */
};
_Static_assert(sizeof(struct php_scratch) <= LANGUAGE_SCRATCH_BYTES, "it has to fit");

ALWAYS_INLINE struct php_scratch *php_scratch(struct language_walk *walk)
{
    return (struct php_scratch *)walk->scratch;
}

ALWAYS_INLINE const struct php_layout *php_layout(const struct language_walk *walk)
{
    return RUNTIME_LAYOUT(&walk->runtime, const struct php_layout);
}

/* 0 if it is unreadable. */
ALWAYS_INLINE uint64_t php_read_word(struct language_walk *walk, uint64_t address)
{
    struct window *others = &php_scratch(walk)->others;
    return window_move(walk, others, address, 8) ? window_word(others, 0) : 0;
}

/* Copies a string's head and first word. Freeing a string overwrites its type with a pointer. */
ALWAYS_INLINE bool php_copy_string(struct language_walk *walk, uint64_t string)
{
    const uint32_t checked = PHP_TYPE_MASK | ~0U << PHP_COLLECTOR_BITS_SHIFT;
    struct window *copy = &php_scratch(walk)->strings;
    return window_move(walk, copy, string, PHP_STRING_TEXT + 8) &&
           (window_half(copy, PHP_STRING_TYPE) & checked) == PHP_TYPE_STRING;
}

/*
 * Gives *@digest a number that stands for the string's text. PHP's hash is weak, and not always
 * there: so the text's start counts too, and if need be or @with_tail, its end.
 */
OUTLINED bool php_digest_string(struct language_walk *walk, uint64_t string, bool with_tail,
                                uint64_t *digest)
{
    if (!POINTERS_OK(walk && digest) || !php_copy_string(walk, string))
        return false;
    const struct window *copy = &php_scratch(walk)->strings;
    uint64_t hash = window_word(copy, PHP_STRING_HASH),
             length = window_word(copy, PHP_STRING_LENGTH);
    uint64_t start = window_word(copy, PHP_STRING_TEXT);
    if (length < 8)
        start &= (1ULL << 8 * length) - 1;
    *digest = key_mix(key_mix(key_mix(1, hash ? hash : string), length), start);
    if ((hash && !with_tail) || length <= 8)
        return true;

    uint64_t *tail = php_scratch(walk)->tail, size = at_most(length, 8ULL * PHP_TAIL_WORDS);
    __builtin_memset(tail, 0, 8ULL * PHP_TAIL_WORDS);
    if (!language_read(walk, tail, size, string + PHP_STRING_TEXT + length - size))
        return false;
    for (int i = 0; i < PHP_TAIL_WORDS; i++)
        *digest = key_mix(*digest, tail[i]);
    return true;
}

OUTLINED bool php_copy_name(struct language_walk *walk, uint64_t part, uint64_t string)
{
    if (!string)
        return true;
    return POINTERS_OK(walk) && php_copy_string(walk, string) &&
           language_copy_code(walk, part, string + PHP_STRING_TEXT,
                              at_most(window_word(&php_scratch(walk)->strings, PHP_STRING_LENGTH),
                                      PHP_MAX_NAME_BYTES));
}

/* Sets @function's key, and sends its names if they are new. */
ALWAYS_INLINE void php_name_function(struct language_walk *walk, struct php_function *function,
                                     struct php_recent *recent)
{
    /* Outside a function there is only the file's name to go by. */
    uint64_t key = 0, named_by = function->name ? function->name : function->file;
    if (!php_digest_string(walk, named_by, !function->name, &key))
        return;
    if (function->class_entry != recent->class_entry) {
        *recent = (struct php_recent){.file = recent->file, .file_digest = recent->file_digest};
        if (function->class_entry) {
            uint64_t name = php_read_word(walk, function->class_entry + PHP_CLASS_NAME);
            if (!php_digest_string(walk, name, false, &recent->class_digest))
                return;
            recent->class_entry = function->class_entry;
            recent->class_name = name;
        }
    }
    if (function->file != recent->file) {
        recent->file = recent->file_digest = 0;
        if (function->file && !php_digest_string(walk, function->file, false, &recent->file_digest))
            return;
        recent->file = function->file;
    }
    key = key_mix(key_mix(walk->key_seed, key), function->first_line);
    key = key_mix(key_mix(key, recent->class_digest), recent->file_digest);

    if (!language_knows(walk, key)) {
        language_begin_code(walk);
        walk->code.numbers[PHP_NUMBER_FIRST_LINE] = function->first_line;
        if (!php_copy_name(walk, PHP_PART_CLASS, recent->class_name) ||
            !php_copy_name(walk, PHP_PART_NAME, function->name) ||
            !php_copy_name(walk, PHP_PART_FILE, function->file))
            return;
        language_send_code(walk, key);
    }
    function->key = key;
}

/* Fills in all of @function but its key. */
ALWAYS_INLINE enum stop_reason php_read_function(struct language_walk *walk, uint64_t address,
                                                 struct php_function *function)
{
    const struct php_offsets *offsets = &php_layout(walk)->offsets;
    struct window *copy = &php_scratch(walk)->functions;
    /* An internal function is shorter, and may be at the end of its mapping. */
    bool is_whole = window_move(walk, copy, address, offsets->function_first_line + 4ULL);
    if (!is_whole && !window_move(walk, copy, address, offsets->function_handler + 8ULL))
        return STOP_LANGUAGE_UNREADABLE;

    uint8_t type = (uint8_t)window_half(copy, PHP_FUNCTION_TYPE);
    *function =
        (struct php_function){.address = address, .name = window_word(copy, PHP_FUNCTION_NAME)};
    /* An included file has the class of the method that included it. */
    function->class_entry = function->name ? window_word(copy, PHP_FUNCTION_CLASS) : 0;
    if (type == PHP_INTERNAL_FUNCTION) {
        function->is_internal = true;
        function->is_hidden = !function->name;
        function->starts_fiber = !window_word(copy, offsets->function_handler);
        return STOP_NONE;
    }
    if (type != PHP_USER_FUNCTION && type != PHP_EVAL_CODE)
        return STOP_LANGUAGE_BAD_FRAME;
    function->is_hidden = window_half(copy, PHP_FUNCTION_FLAGS) & PHP_IS_TRAMPOLINE;
    function->file = window_word(copy, offsets->function_file);
    function->first_line = window_half(copy, offsets->function_first_line);
    function->ops = window_word(copy, offsets->function_ops);
    function->ops_bytes = (uint64_t)window_half(copy, offsets->function_op_count) * PHP_OP_BYTES;
    return is_whole ? STOP_NONE : STOP_LANGUAGE_UNREADABLE;
}
