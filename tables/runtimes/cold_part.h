#pragma once

#include "tables/runtimes/exports.h"

/*
 * GCC for x86-64 moves a function's unlikely code to a part of its own, which has no exported name.
 * Finds that of a large function, such as an interpreter's loop. Empty if there is none.
 */
struct file_range image_cold_part(const struct image *image, struct export hot);
