/* A stream that gzips what is written to it, in constant memory. */
#pragma once

#include <stdio.h>

typedef void (*gzip_sink)(const void *bytes, size_t size, void *context);

/* fclose() gives @sink the last of the bytes. */
FILE *gzip_open(gzip_sink sink, void *context);
