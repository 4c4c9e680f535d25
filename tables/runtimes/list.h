/*
 * The language runtimes whose frames we read. Each is a folder here, and a row in this table.
 *
 * For X(NAME, name), the folder has name_describe() and name_decode() (see interface.h), and a
 * step.h with name_next() (see language_walk.h), which steppers.h includes. The name is also the
 * one that captures show.
 */
#pragma once

/* clang-format off */
#define RUNTIMES(X) \
    X(PYTHON, python) \
    X(PHP, php) \
    X(RUBY, ruby) \
    X(JAVASCRIPT, javascript) \
    X(JAVA, java) \
    /* end */
/* clang-format on */

enum runtime_kind {
    RUNTIME_NONE,
#define X(NAME, name) RUNTIME_##NAME,
    RUNTIMES(X)
#undef X
    RUNTIME_OTHER, /* one that we can only recognise */
};
