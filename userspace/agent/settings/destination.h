/*
 * A destination: one server that the agent uploads to, and how to be let in.
 *
 * It holds the names of the files with its secrets, never the secrets: those are read for each
 * request, so a rotated token needs no reload. No error here quotes a URL or a secret.
 */
#pragma once

#include "base/error.h"

#include <stdint.h>

enum store_kind {
    STORE_NONE,
    STORE_PYROSCOPE,
    STORE_OTLP,
    STORE_PARCA,
};

struct destination {
    char *name; /* for messages, metrics and the file that holds its progress */
    enum store_kind kind;
    char *url; /* the server's base, with no final slash */
    char *tenant;
    char *proxy;
    char *username;
    char *password_file;
    char *token_file;
    char *ca_file;
    char *cert_file;
    char *key_file;
    bool cleartext_credentials;
    uint64_t request_bytes; /* before compression */
    int64_t timeout_ms;
};

/* From a `[push NAME]` section. */
struct destination *destination_new(const char *name, GError **error);
/* From KIND=URL. Its name is made from both. */
struct destination *destination_parse(const char *text, GError **error);
void destination_free(struct destination *destination);

bool destination_set(struct destination *destination, const char *key, const char *value,
                     GError **error);
/* Once every key is set: are they complete and consistent, and can the files be read? */
bool destination_check(const struct destination *destination, GError **error);

/* Adds the strings that a request needs (see http.h), with the secrets as they are now. */
bool destination_describe(const struct destination *destination, GVariantDict *access,
                          GError **error);
