/* The context that a process publishes (OTEP 4719): its resource, and its threads' keys. */
#pragma once

#include <glib.h>
#include <stdint.h>

/* The resource's keys and values, then the names that thread records refer to by number. */
#define PROCESS_CONTEXT_TYPE "(a(ss)as)"
#define MAX_RESOURCE_LABELS 32
#define MAX_CONTEXT_TEXT_BYTES 255

/* A new string, of valid UTF-8, made of no more than MAX_CONTEXT_TEXT_BYTES of @bytes. */
char *context_text(const void *bytes, size_t size);

/* For a worker. A payload that is malformed gives an empty result. */
GVariant *process_context_parse(const uint8_t *payload, size_t size);

/*
 * Has a worker parse each of @payloads, which are GBytes. Returns an untrusted GVariant for each,
 * or fewer if no worker can be had. May block.
 */
GPtrArray *process_contexts_decode(const GPtrArray *payloads);
