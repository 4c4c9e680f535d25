#include "agent/settings/destination.h"

#include "agent/settings/ini.h"
#include "base/text.h"
#include "base/times.h"

#include <arpa/inet.h>
#include <string.h>

/* Pyroscope's default burst is 2 MiB, and it answers 429 for ever to anything larger. */
#define DEFAULT_REQUEST_BYTES (1 << 20)
#define UNIT_CREDENTIALS "/run/credentials/unspool.service"

static const char *const kind_names[] = {
    [STORE_PYROSCOPE] = "pyroscope", [STORE_OTLP] = "otlp", [STORE_PARCA] = "parca"};

struct destination *destination_new(const char *name, GError **error)
{
    if (!g_regex_match_simple("^[a-z0-9][a-z0-9_-]{0,63}$", name, 0, 0)) {
        error_set(error, UNSPOOL_ERROR_USAGE, "a name is up to 64 letters, digits, '-' and '_'");
        return NULL;
    }
    struct destination *destination = g_new0(struct destination, 1);
    destination->name = g_strdup(name);
    destination->request_bytes = DEFAULT_REQUEST_BYTES;
    destination->timeout_ms = 30 * SECOND_MS;
    return destination;
}

void destination_free(struct destination *destination)
{
    char *strings[] = {destination->name,       destination->url,      destination->tenant,
                       destination->proxy,      destination->username, destination->password_file,
                       destination->token_file, destination->ca_file,  destination->cert_file,
                       destination->key_file};
    for (size_t i = 0; i < G_N_ELEMENTS(strings); i++)
        g_free(strings[i]);
    g_free(destination);
}

static bool set_kind(struct destination *destination, const char *name, GError **error)
{
    for (enum store_kind kind = STORE_PYROSCOPE; kind <= STORE_PARCA; kind++)
        if (g_ascii_strcasecmp(name, kind_names[kind]) == 0) {
            destination->kind = kind;
            return true;
        }
    bool is_word = g_regex_match_simple("^\\w{1,20}$", name, G_REGEX_RAW, 0);
    return fail_usage(error, "'%s' is not pyroscope, otlp or parca", is_word ? name : "...");
}

static bool set_url(char **field, const char *url, GError **error)
{
    g_autoptr(GUri) uri = g_uri_parse(url, G_URI_FLAGS_ENCODED, NULL);
    if (!uri || !g_strv_contains((const char *[]){"http", "https", NULL}, g_uri_get_scheme(uri)) ||
        !g_uri_get_host(uri) || !*g_uri_get_host(uri) || strpbrk(url, " \t\r\n\\"))
        return fail_usage(error, "the URL is not of the form http[s]://HOST[:PORT][/PATH]");
    if (g_uri_get_userinfo(uri))
        return fail_usage(error, "the URL holds credentials; use username and password-file");
    if (g_uri_get_query(uri) || g_uri_get_fragment(uri))
        return fail_usage(error, "the URL must be the server's base, with no '?' or '#'");
    g_free(*field);
    *field = g_uri_to_string(uri);
    while (g_str_has_suffix(*field, "/"))
        (*field)[strlen(*field) - 1] = '\0';
    return true;
}

struct destination *destination_parse(const char *text, GError **error)
{
    g_auto(GStrv) halves = g_strsplit(text, "=", 2);
    if (g_strv_length(halves) != 2) {
        error_set(error, UNSPOOL_ERROR_USAGE, "expected KIND=URL, as in otlp=http://HOST:4318");
        return NULL;
    }
    struct destination *destination = destination_new("unnamed", NULL);
    if (!set_kind(destination, halves[0], error) || !set_url(&destination->url, halves[1], error)) {
        destination_free(destination);
        return NULL;
    }
    g_autofree char *digest =
        g_compute_checksum_for_string(G_CHECKSUM_SHA256, destination->url, -1);
    g_free(destination->name);
    destination->name = g_strdup_printf("%s-%.8s", kind_names[destination->kind], digest);
    return destination;
}

static bool is_header_text(const char *text)
{
    while (g_ascii_isprint(*text))
        text++;
    return *text == '\0';
}

static bool set_header_text(char **field, const char *value, GError **error)
{
    if (!is_header_text(value))
        return fail_usage(error, "only printable ASCII can be sent in a header");
    return ini_set_string(field, value);
}

static bool set_file(char **field, const char *path, GError **error)
{
    const char *credentials = g_getenv("CREDENTIALS_DIRECTORY");
    /* So that `agent --check`, typed in a shell, finds what the running unit has loaded. */
    if (!credentials && g_file_test(UNIT_CREDENTIALS, G_FILE_TEST_IS_DIR))
        credentials = UNIT_CREDENTIALS;
    if (!g_path_is_absolute(path) && !credentials)
        return fail_usage(error, "give an absolute path, or the name of a systemd credential");
    g_autofree char *absolute = g_canonicalize_filename(path, credentials);
    return ini_set_string(field, absolute);
}

bool destination_set(struct destination *destination, const char *key, const char *value,
                     GError **error)
{
    if (g_str_equal(key, "kind"))
        return set_kind(destination, value, error);
    if (g_str_equal(key, "url"))
        return set_url(&destination->url, value, error);
    if (g_str_equal(key, "proxy"))
        return set_url(&destination->proxy, value, error);
    if (g_str_equal(key, "tenant"))
        return set_header_text(&destination->tenant, value, error);
    if (g_str_equal(key, "username"))
        return set_header_text(&destination->username, value, error);
    if (g_str_equal(key, "password-file"))
        return set_file(&destination->password_file, value, error);
    if (g_str_equal(key, "token-file"))
        return set_file(&destination->token_file, value, error);
    if (g_str_equal(key, "ca-file"))
        return set_file(&destination->ca_file, value, error);
    if (g_str_equal(key, "cert-file"))
        return set_file(&destination->cert_file, value, error);
    if (g_str_equal(key, "key-file"))
        return set_file(&destination->key_file, value, error);
    if (g_str_equal(key, "cleartext-credentials"))
        return ini_set_bool(&destination->cleartext_credentials, value, error);
    if (g_str_equal(key, "request-size"))
        return ini_set_size(&destination->request_bytes, value, "4K", "32M", error);
    if (g_str_equal(key, "timeout"))
        return ini_set_duration(&destination->timeout_ms, value, "100ms", "10m", error);
    return fail_usage(error, "unknown key");
}

static bool stays_private(const char *url)
{
    g_autoptr(GUri) uri = g_uri_parse(url, G_URI_FLAGS_ENCODED, NULL);
    const char *host = g_uri_get_host(uri);
    struct in_addr address;
    return g_str_equal(g_uri_get_scheme(uri), "https") || g_str_equal(host, "localhost") ||
           g_str_equal(host, "::1") ||
           (inet_pton(AF_INET, host, &address) && ntohl(address.s_addr) >> 24 == IN_LOOPBACKNET);
}

bool destination_check(const struct destination *destination, GError **error)
{
    if (!destination->kind || !destination->url)
        return fail_usage(error, "%s is missing", destination->kind ? "url" : "kind");
    if (!destination->username != !destination->password_file)
        return fail_usage(error, "username and password-file go together");
    if (!destination->cert_file != !destination->key_file)
        return fail_usage(error, "cert-file and key-file go together");
    if (destination->token_file && destination->password_file)
        return fail_usage(error, "give token-file or password-file, not both");

    bool is_https = g_str_has_prefix(destination->url, "https:");
    if (!is_https && (destination->ca_file || destination->cert_file))
        return fail_usage(error, "ca-file and cert-file need an https URL");
    bool exposed = !stays_private(destination->url) ||
                   (!is_https && destination->proxy && !stays_private(destination->proxy));
    if (exposed && (destination->token_file || destination->password_file) &&
        !destination->cleartext_credentials)
        return fail_usage(error, "credentials would cross the network unencrypted; use https, or "
                                 "set cleartext-credentials = yes");

    g_autoptr(GVariantDict) access = g_variant_dict_new(NULL);
    return destination_describe(destination, access, error);
}

static void describe(GVariantDict *access, const char *key, const char *value)
{
    if (value)
        g_variant_dict_insert(access, key, "^ay", value);
}

static bool describe_file(GVariantDict *access, const char *key, const char *path, bool one_line,
                          GError **error)
{
    if (!path)
        return true;
    g_autofree char *text = ini_read_text(path, error);
    if (!text)
        return false;
    if (!*g_strstrip(text))
        return fail_usage(error, "%s is empty", path);
    if (one_line && !is_header_text(text))
        return fail_usage(error, "%s must hold one line of printable ASCII", path);
    describe(access, key, text);
    return true;
}

bool destination_describe(const struct destination *destination, GVariantDict *access,
                          GError **error)
{
    describe(access, "url", destination->url);
    describe(access, "proxy", destination->proxy);
    describe(access, "tenant", destination->tenant);
    describe(access, "username", destination->username);
    g_variant_dict_insert(access, "timeout-ms", "x", destination->timeout_ms);
    return describe_file(access, "secret", destination->password_file, true, error) &&
           describe_file(access, "secret", destination->token_file, true, error) &&
           describe_file(access, "ca", destination->ca_file, false, error) &&
           describe_file(access, "cert", destination->cert_file, false, error) &&
           describe_file(access, "key", destination->key_file, false, error);
}
