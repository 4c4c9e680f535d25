/* Captures: profiles saved as gzipped pprof. docs/capture-format.md gives the layout and limits. */
#pragma once

#include "profile/profile.h"

/* A reader takes every version up to its own. */
#define CAPTURE_VERSION 1
/* Some of pprof's comments. pprof does not display those that start with '#'. */
#define CAPTURE_VERSION_COMMENT "#unspool-capture "
#define CAPTURE_TOTALS_COMMENT "#unspool-totals "
#define CAPTURE_EXCERPT_COMMENT "#unspool-excerpt"
#define CAPTURE_FOREIGN_COMMENT "#unspool-foreign-labels"
/*
 * The label whose number is a sample's time. In a profile that is a field of the sample instead. A
 * text with this key is an application's label like any other.
 */
#define CAPTURE_TIME_KEY "time"

/* Reads any program's pprof file, gzipped or not. "-" is standard input. */
struct profile *capture_read(const char *path, GError **error);
/* Every column is read; @sample_type chooses the weight. NULL is the file's default. */
struct profile *capture_read_type(const char *path, const char *sample_type, GError **error);
struct profile *capture_decode(const void *bytes, size_t size, const char *sample_type,
                               GError **error);

bool capture_write(const struct profile *profile, FILE *stream, GError **error);
/* The bytes that capture_write() writes, or without @gzip the pprof message inside them. */
GBytes *capture_encode(const struct profile *profile, bool gzip);
