/*
 * replay CAPTURE COPIES: feeds a timeline capture's samples to the live profile as the drain would,
 * once for each of COPIES threads. Prints the samples, and the CPU seconds to drain and to take
 * them.
 */
#include "binaries/binary_ids.h"
#include "profile/capture.h"
#include "profile/labels.h"
#include "sampler/live_profile.h"

#include <err.h>
#include <stdlib.h>
#include <time.h>

static struct sample_record *to_record(const struct profile *profile,
                                       const struct profile_sample *sample)
{
    uint32_t pid = (uint32_t)labels_number(profile, sample->labels, LABEL_PID);
    struct sample_record record = {.header = {.pid = pid, .weight = 1}};
    g_strlcpy(record.header.process, labels_text(profile, sample->labels, LABEL_PROCESS),
              NAME_BYTES);
    g_strlcpy(record.header.thread, labels_text(profile, sample->labels, LABEL_THREAD), NAME_BYTES);
    record.header.section_words[SECTION_USER_FRAMES] =
        MIN(profile_stack(profile, sample->stack)->depth, MAX_USER_FRAMES);
    for (uint32_t i = 0; i < record.header.section_words[SECTION_USER_FRAMES]; i++) {
        const struct profile_location *location =
            profile_location(profile, profile_frames(profile, sample->stack)[i]);
        record.words[i] = frame_native(location->mapping + 1, (uint32_t)location->address);
    }
    return g_memdup2(&record, sample_bytes(&record.header));
}

static double cpu_seconds(void)
{
    return (double)clock() / CLOCKS_PER_SEC;
}

int main(int argc, char **argv)
{
    g_autoptr(GError) error = NULL;
    autoptr(profile) recorded = argc == 3 ? capture_read(argv[1], &error) : NULL;
    if (!recorded)
        errx(2, "%s", error ? error->message : "usage: replay CAPTURE COPIES");
    g_autoptr(GPtrArray) records = g_ptr_array_new_with_free_func(g_free);
    for (guint i = 0; i < recorded->samples->len; i++)
        g_ptr_array_add(records, to_record(recorded, profile_sample(recorded, i)));

    autoptr(binary_ids) binaries = binary_ids_new(MAX_BINARY_IDS, NULL);
    for (guint i = 0; i < recorded->mappings->len; i++)
        binary_ids_add(binaries, NULL, "replayed");
    struct live_profile *live = live_profile_new(
        &(struct sampler_options){0}, &(struct name_sources){.binaries = binaries}, NULL);
    uint32_t copies = (uint32_t)strtoul(argv[2], NULL, 10);
    double start = cpu_seconds();
    for (guint i = 0; i < records->len; i++) {
        struct sample_record *record = records->pdata[i];
        for (uint32_t copy = 0; copy < copies; copy++) {
            /* Each copy's leaf differs, so that no copy finds its stack already known. */
            record->header.tid = copy + 1;
            if (record->header.section_words[SECTION_USER_FRAMES])
                record->words[0]++;
            live_profile_add(live, record, false);
        }
    }
    double drained = cpu_seconds();
    profile_free(live_profile_take(live));
    printf("%u %f %f\n", records->len * copies, drained - start, cpu_seconds() - drained);
    return 0;
}
