/*
 * The tables in which libjvm describes its own types and fields, read from the file alone.
 *
 * The file has their names and addresses, but most builds leave the offsets to a constructor. That
 * is a straight run of stores of constants, which we apply to a copy of the data. An offset that it
 * sets in some other way reads as 0.
 */
#pragma once

#include "tables/image.h"

/*
 * From "Type::_field" to its offset, or to its ELF address if it is static, and from "Type" to its
 * size. The numbers are stored as pointers.
 */
GHashTable *vm_structs_read(const struct image *image);
