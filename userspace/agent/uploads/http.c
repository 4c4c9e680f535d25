#include "agent/uploads/http.h"

#include "base/times.h"
#include "sandbox/library.h"

#include <curl/curl.h>
#include <string.h>

#define MAX_BODY_BYTES (64 << 10)

/* clang-format off */
#define CURL_FUNCTIONS(X) \
    X(curl_easy_init) X(curl_easy_cleanup) X(curl_easy_reset) \
    X(curl_easy_setopt) X(curl_easy_perform) X(curl_easy_getinfo) \
    X(curl_easy_strerror) X(curl_slist_append) X(curl_slist_free_all)
/* clang-format on */

static struct {
    CURL_FUNCTIONS(LIBRARY_POINTER)
} curl;

/* The parentheses keep libcurl's macros of the same names away. */
#define SET(http, option, value) (curl.curl_easy_setopt)((http)->handle, CURLOPT_##option, value)
#define GET(http, info, value) (curl.curl_easy_getinfo)((http)->handle, CURLINFO_##info, value)

struct http {
    CURL *handle;
    struct curl_slist *headers;
    char failure[CURL_ERROR_SIZE];
};

struct http *http_open(GError **error)
{
    const char *names[] = {CURL_FUNCTIONS(LIBRARY_NAME) NULL};
    if (!library_load("libcurl.so.4", names, &curl, error))
        return NULL;
    struct http http = {.handle = curl.curl_easy_init()};
    if (!http.handle)
        error_set(error, UNSPOOL_ERROR_FAILED, "libcurl cannot start");
    return http.handle ? g_memdup2(&http, sizeof(http)) : NULL;
}

void http_close(struct http *http)
{
    curl.curl_easy_cleanup(http->handle);
    g_free(http);
}

static const char *lookup(GVariant *access, const char *key)
{
    const char *value = NULL;
    g_variant_lookup(access, key, "^&ay", &value);
    return value;
}

static void add_header(struct http *http, const char *name, const char *value)
{
    g_autofree char *line = g_strconcat(name, ": ", value, NULL);
    if (value)
        http->headers = curl.curl_slist_append(http->headers, line);
}

/* What follows the scheme's name in the Authorization header, or NULL. */
static char *encode_credentials(GVariant *access)
{
    const char *username = lookup(access, "username"), *secret = lookup(access, "secret");
    if (!username)
        return g_strdup(secret);
    g_autofree char *pair = g_strconcat(username, ":", secret, NULL);
    return g_base64_encode((const guchar *)pair, strlen(pair));
}

static void set_headers(struct http *http, GVariant *access, const struct payload *payload,
                        const char *credentials)
{
    const char *scheme = lookup(access, "username") ? "Basic " : "Bearer ";
    g_autofree char *authorization = credentials ? g_strconcat(scheme, credentials, NULL) : NULL;
    add_header(http, "Authorization", authorization);
    add_header(http, "X-Scope-OrgID", lookup(access, "tenant"));
    add_header(http, "Content-Type", payload->content_type);
    add_header(http, "Content-Encoding", payload->content_encoding);
    add_header(http, "User-Agent", "unspool/" UNSPOOL_VERSION);
    SET(http, HTTPHEADER, http->headers);
}

static struct curl_blob *blob(struct curl_blob *storage, const char *pem)
{
    *storage = (struct curl_blob){(void *)pem, pem ? strlen(pem) : 0, CURL_BLOB_COPY};
    return pem ? storage : NULL;
}

/* The file of the host's TLS roots, or NULL. A bundle's libcurl knows only where Debian has it. */
static const char *host_roots(struct http *http)
{
    char *built_in = NULL;
    GET(http, CAINFO, &built_in);
    const char *files[] = {
        built_in,
        "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem", /* RHEL, Fedora, Amazon Linux */
        "/etc/pki/tls/certs/ca-bundle.crt",                  /* their older name for it */
        "/etc/ssl/ca-bundle.pem",                            /* SUSE */
    };
    for (size_t i = 0; i < G_N_ELEMENTS(files); i++)
        if (files[i] && g_file_test(files[i], G_FILE_TEST_EXISTS))
            return files[i];
    return NULL;
}

/* False if this libcurl cannot do as it is told. */
static bool set_connection(struct http *http, GVariant *access, const char *url)
{
    int64_t timeout_ms = 0;
    g_variant_lookup(access, "timeout-ms", "x", &timeout_ms);
    SET(http, URL, url);
    SET(http, TIMEOUT_MS, (long)timeout_ms);
    SET(http, NOSIGNAL, 1L);
    SET(http, ERRORBUFFER, http->failure);
    /* A proxy from the environment may carry TLS, but is not shown our credentials in clear. */
    SET(http, PROXY, lookup(access, "proxy") ?: g_str_has_prefix(url, "https:") ? NULL : "");

    struct curl_blob storage;
    const char *ca = lookup(access, "ca"), *cert = lookup(access, "cert");
    /* libcurl parses the host's roots again for each connection, unless they are its only source.
     */
    const char *roots = ca ? NULL : host_roots(http);
    if (ca || roots) {
        SET(http, CAPATH, NULL);
        SET(http, CAINFO, roots);
    }
    return (!ca || SET(http, CAINFO_BLOB, blob(&storage, ca)) == CURLE_OK) &&
           (!cert || (SET(http, SSLCERT_BLOB, blob(&storage, cert)) == CURLE_OK &&
                      SET(http, SSLKEY_BLOB, blob(&storage, lookup(access, "key"))) == CURLE_OK));
}

static size_t keep_body(char *data, size_t size, size_t count, void *context)
{
    GString *body = context;
    if (body->len < MAX_BODY_BYTES)
        g_string_append_len(body, data, (gssize)(size * count));
    return size * count;
}

struct http_reply http_post(struct http *http, GVariant *access, const struct payload *payload)
{
    struct http_reply reply = {.body = g_string_new(NULL)};
    g_autofree char *url = g_strconcat(lookup(access, "url"), payload->path, NULL);
    g_autofree char *credentials = encode_credentials(access);
    set_headers(http, access, payload, credentials);
    SET(http, POSTFIELDSIZE_LARGE, (curl_off_t)g_bytes_get_size(payload->body));
    SET(http, POSTFIELDS, g_bytes_get_data(payload->body, NULL));
    SET(http, WRITEFUNCTION, keep_body);
    SET(http, WRITEDATA, reply.body);
    http->failure[0] = '\0';
    CURLcode result = set_connection(http, access, url) ? curl.curl_easy_perform(http->handle)
                                                        : CURLE_NOT_BUILT_IN;

    long status = 0;
    curl_off_t retry_after_s = 0;
    char *content_type = NULL;
    GET(http, CONTENT_TYPE, &content_type);
    g_autofree char *lower = g_ascii_strdown(content_type ?: "", -1);
    g_strlcpy(reply.content_type, lower, sizeof(reply.content_type));
    GET(http, RESPONSE_CODE, &status);
    GET(http, RETRY_AFTER, &retry_after_s);
    reply.retry_after_ms = CLAMP(retry_after_s, 0, INT32_MAX) * SECOND_MS;
    if (result == CURLE_OK)
        reply.status = (int)status;
    else
        g_string_assign(reply.body,
                        *http->failure ? http->failure : curl.curl_easy_strerror(result));

    curl.curl_easy_reset(http->handle);
    curl.curl_slist_free_all(g_steal_pointer(&http->headers));
    return reply;
}

char *http_censor(GVariant *access, const char *text)
{
    GString *censored = g_string_new(text);
    g_autofree char *credentials = encode_credentials(access);
    if (credentials) {
        g_string_replace(censored, credentials, "***", 0);
        g_string_replace(censored, lookup(access, "secret"), "***", 0);
    }
    return g_string_free(censored, false);
}
