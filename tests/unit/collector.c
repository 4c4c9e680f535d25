#include "stacks/collector.h"

#include "binaries/binary_ids.h"

#include <criterion/criterion.h>

struct given {
    const uint64_t *frames;
    uint32_t depth;
    struct walked_sample sample;
};

static struct profile *collect(const struct given *samples, size_t count)
{
    autoptr(binary_ids) binaries = binary_ids_new(2, NULL);
    binary_ids_add(binaries, NULL, "/one");
    binary_ids_add(binaries, NULL, "/two");
    struct collector *collector = collector_new(&(struct name_sources){.binaries = binaries});
    for (size_t i = 0; i < count; i++) {
        struct walked_sample sample = samples[i].sample;
        sample.stack_id =
            collector_add_stack(collector, &(struct walked_stack){.user_frames = samples[i].frames,
                                                                  .user_depth = samples[i].depth});
        collector_add(collector, &sample);
    }
    /* A binary may be forgotten before the profile is finished. */
    g_clear_pointer(&binaries, binary_ids_free);
    return collector_finish(collector);
}

Test(collector, only_samples_with_equal_stacks_and_labels_merge_and_all_are_counted)
{
    const uint64_t frames[] = {frame_native(1, 0x10), frame_native(2, 0x10) | FRAME_GUESSED};
    const struct given samples[] = {
        {frames, 2, {.tid = 1, .weight = 3}},
        {frames, 2, {.tid = 1, .weight = 4, .deferred = true}},
        {frames, 2, {.tid = 2, .weight = 10}},
        {frames, 1, {.tid = 1, .weight = 20}},
        {frames, 2, {.tid = 1, .weight = 30, .stop = STOP_NO_CFI}},
    };
    autoptr(profile) profile = collect(samples, G_N_ELEMENTS(samples));
    cr_assert_eq(profile->samples->len, 4);
    cr_assert_eq(profile_sample(profile, 0)->count, 2);
    cr_assert_eq(profile_sample(profile, 0)->weight, 7);
    cr_assert_eq(profile->totals.stops[STOP_COMPLETE], 4);
    cr_assert_eq(profile->totals.stops[STOP_NO_CFI], 1);
    cr_assert_eq(profile->totals.guessed, 3);
    cr_assert_eq(profile->totals.deferred, 1);
    cr_assert_eq(profile->totals.frames, 9);
}

Test(collector, a_timeline_keeps_equal_samples_apart)
{
    const uint64_t frames[] = {frame_native(1, 0x10), frame_native(2, 0x10)};
    const struct given samples[] = {{frames, 2, {.weight = 1, .time_ns = 5}},
                                    {frames, 2, {.weight = 1, .time_ns = 6}}};
    autoptr(profile) profile = collect(samples, G_N_ELEMENTS(samples));
    cr_assert_eq(profile->samples->len, 2);
    cr_assert_eq(profile_sample(profile, 1)->time_ns, 6);
}
