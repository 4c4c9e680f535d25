/*
 * What a session (symbol_session.c) and its resolver (resolver.c, a worker) say to each other.
 *
 * The session sends struct resolver_setup with the saved names, if any, then batches of struct
 * symbol_query in order of address. For each batch the resolver sends messages that start with an
 * enum resolver_message of 32 bits, and the last is RESOLVER_DONE.
 */
#pragma once

#include "sandbox/worker.h"
#include "symbols/unpacked.h"

#include <limits.h>

struct resolver_setup {
    uint64_t memory_bytes;
    /* Where the asker's addresses put the code. All zero if they are surely the file's own. */
    struct code_span assumed_code;
    uint32_t names_only;
    uint32_t keep_mangled;
};

struct symbol_query {
    uint64_t elf_vaddr;
    uint64_t function_vaddr; /* by the unwind table; elf_vaddr if that does not know */
};
#define MAX_BATCH_QUERIES (1 << 17)

enum resolver_message {
    /*
     * Answers, in 32-bit words: a query's index and its number of frames, then a function, a file,
     * a line and a start line for each. A function or file is its number within the batch, from 0.
     * The next unused number is followed by two strings: as in the binary, and as shown if that
     * differs.
     */
    RESOLVER_ANSWERS,
    RESOLVER_DONE, /* the same, and the last */
    /* struct file_request. The reply is an empty message, or one for each of the file's halves. */
    RESOLVER_WANTS_FILE,
    RESOLVER_STALE_DWO, /* the last .dwo file is of another build; no reply */
};
#define MAX_RESOLVER_MESSAGE_BYTES (64 << 20)

enum file_role {
    ROLE_BINARY,
    ROLE_GO_BINARY,  /* the same, but its DWARF may stay packed */
    ROLE_DEBUG_FILE, /* the path is the debuglink, or "" */
    ROLE_SUPPLEMENT,
    ROLE_PACKAGE,
    ROLE_DWO,
};

struct file_request {
    uint32_t message;
    uint32_t role;
    uint32_t with_dwarf;
    struct file_identity expected;
    char path[PATH_MAX];
};

bool resolver_main(struct channel *parent, GError **error);
