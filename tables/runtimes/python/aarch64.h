/* CPython on arm64. */
#pragma once

/*
 * How far below the thread pointer pthread_self() may be. It is the size of the C library's own
 * structure, which varies, but a whole stack lies between those of two threads.
 */
#define PYTHON_MAX_PTHREAD_BYTES 4096
