/*
 * What a server's answer means for the samples that were sent.
 *
 * Proxies stand in front of stores and answer for them, so a status alone proves neither that the
 * samples were stored nor that they never can be.
 */
#pragma once

#include "agent/settings/destination.h"

enum reply_kind {
    REPLY_ACCEPTED,
    REPLY_REJECTED,     /* these samples must not be sent again */
    REPLY_TOO_LARGE,    /* fewer may be taken */
    REPLY_REFUSED,      /* the request is called bad, rightly or not */
    REPLY_OUT_OF_DATE,  /* the store says that it takes no samples of that time */
    REPLY_SERVER_ERROR, /* perhaps caused by these samples */
    REPLY_UNAVAILABLE,  /* the network, the server's load, our credentials, or not the store */
};

struct http_reply {
    int status; /* 0 unless a whole answer came */
    int64_t retry_after_ms;
    char content_type[64]; /* in lower case */
    GString *body;         /* its start, or why there was no answer */
};

/* Sets @reason to a new string for the log, which may quote the server. */
enum reply_kind reply_classify(enum store_kind store, const struct http_reply *reply,
                               char **reason);
