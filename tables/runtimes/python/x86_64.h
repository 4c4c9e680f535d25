/* CPython on x86-64. */
#pragma once

/* How far below the thread pointer pthread_self() may be. */
#define PYTHON_MAX_PTHREAD_BYTES 0
