/* What the agent reads as text: its settings, times, file names and upload progress. */
#include "agent/settings/config.h"
#include "agent/uploads/upload_queue.h"
#include "base/times.h"

#include <stdlib.h>

static void check_progress(const char *text)
{
    struct upload_queue queue;
    upload_queue_init(&queue, text, 1);
    g_autofree char *saved = upload_queue_format(&queue);
    upload_queue_clear(&queue);
    if (!upload_queue_init(&queue, saved, 1))
        abort();
    upload_queue_clear(&queue);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    g_autofree char *text = g_strndup((const char *)data, size) ?: g_strdup("");
    times_parse_moment(text, INT64_C(1798891200000), &(int64_t){0}, NULL);
    times_parse_duration(text, &(int64_t){0}, NULL);
    interval_parse_name(text, &(struct interval){0});
    check_progress(text);

    /* A key that names a file would have the fuzzer reading this machine's. */
    g_autofree char *lower = g_ascii_strdown(text, -1);
    if (g_utf8_validate(text, -1, NULL) && !strstr(lower, "file")) {
        struct config *config = config_parse(text, &(struct config_flags){0}, NULL);
        g_clear_pointer(&config, config_free);
    }
    return 0;
}
