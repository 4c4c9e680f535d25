#include "agent/uploads/reply.h"

#include "agent/uploads/otlp.h"

#include <string.h>

/*
 * Pyroscope answers with nothing, Parca with an empty JSON object, and OTLP with a protobuf that is
 * empty unless it has something to say. A gateway that queues the request answers 202 or 204.
 */
static bool is_stores_success(enum store_kind store, const struct http_reply *reply,
                              char **rejection)
{
    const GString *body = reply->body;
    if (reply->status != 200 && !body->len)
        return true;
    if (strstr(reply->content_type, "html"))
        return false;
    if (store == STORE_OTLP && strstr(reply->content_type, "protobuf"))
        return otlp_read_response(body->str, body->len, rejection);
    return body->len ? g_regex_match_simple("^\\s*{\\s*}\\s*$", body->str, G_REGEX_RAW, 0)
                     : store != STORE_PARCA;
}

static enum reply_kind classify_failure(enum store_kind store, int status, const char *body)
{
    if (status == 413)
        return REPLY_TOO_LARGE;
    bool refused = status == 400 || status == 422;
    if (!refused && (status < 500 || status == 503))
        return REPLY_UNAVAILABLE;
    /* Pyroscope has no status of its own for its limits on a profile's age, bytes and samples. */
    if (strstr(body, "outside of ingestion window"))
        return REPLY_OUT_OF_DATE;
    if (!refused)
        return REPLY_SERVER_ERROR;
    if (store == STORE_PYROSCOPE && strstr(body, "exceeds"))
        return REPLY_TOO_LARGE;
    /* Go's and nginx's answers to plain HTTP on a TLS port. */
    return strstr(body, "HTTPS") ? REPLY_UNAVAILABLE : REPLY_REFUSED;
}

enum reply_kind reply_classify(enum store_kind store, const struct http_reply *reply, char **reason)
{
    *reason = NULL;
    if (reply->status < 200 || reply->status >= 300) {
        *reason = g_strdup(reply->body->str);
        return classify_failure(store, reply->status, reply->body->str);
    }
    if (!is_stores_success(store, reply, reason)) {
        /* Not quoted: a sign-in page can hold a session's token. */
        *reason = g_strdup_printf("is not the store's answer (%s); is a sign-in page in the way?",
                                  *reply->content_type ? reply->content_type : "no content type");
        return REPLY_UNAVAILABLE;
    }
    /* OTLP forbids sending a partly accepted request again. */
    if (*reason)
        return REPLY_REJECTED;
    *reason = g_strdup("");
    return REPLY_ACCEPTED;
}
