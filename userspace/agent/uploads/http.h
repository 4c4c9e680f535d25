/*
 * Posting to a server, through libcurl. Runs only in a network worker.
 *
 * Certificates are always verified, and redirects never followed. The connection is kept between
 * requests, because a TLS handshake costs more than an upload.
 */
#pragma once

#include "agent/uploads/payload.h"
#include "agent/uploads/reply.h"

struct http;

struct http *http_open(GError **error);
void http_close(struct http *http);
AUTOPTR_DEFINE(http, http_close)

/*
 * @access is from destination_describe(): "url" and "timeout-ms", and optionally "proxy",
 * "tenant", "secret" (a bearer token, or with "username" a password), and "ca", "cert" and "key"
 * in PEM. The caller frees the reply's body.
 */
struct http_reply http_post(struct http *http, GVariant *access, const struct payload *payload);

/* @text without our credentials, for the log: some servers quote the request's headers. */
char *http_censor(GVariant *access, const char *text);
