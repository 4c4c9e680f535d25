/*
 * Codes: what the binary IDs in frames stand for. A code is a binary, or the path of a file that
 * could not be read.
 *
 * IDs rise and are not used again until all 8 million have been, so a stale one means nothing,
 * never something else. Their number is bounded: the owner forgets the least recently used. One
 * thread changes codes; any may call codes_describe().
 */
#pragma once

#include "sampler/program.h"
#include "stacks/collector.h"

struct code {
    uint32_t id;
    struct binary *binary; /* or NULL */
    char *path;
    unsigned file_count;      /* the files that lead here; the owner keeps it */
    _Atomic uint64_t used_at; /* shared_state.clock */
};

struct codes;

/* @forget_ids must clear every cache that is keyed by ID. It is called before one is used again. */
struct codes *codes_new(struct program *program, void (*forget_ids)(void *), void *context);
void codes_free(struct codes *codes);

/* The code of @binary, or without one a new code. NULL if every slot is taken. */
struct code *codes_add(struct codes *codes, struct binary *binary, const char *path);
/* Its ID still describes it for a while, since samples that hold it may be on their way. */
void codes_retire(struct codes *codes, struct code *code);
/* Frees the codes that were retired long enough ago. */
void codes_collect(struct codes *codes);

/* When a sample last had a frame in it. */
uint64_t codes_last_use(const struct codes *codes, const struct code *code);

/* A collector's find_code(). Describing a code keeps it for some seconds more. */
struct code_source codes_describe(uint32_t binary_id, void *context);
