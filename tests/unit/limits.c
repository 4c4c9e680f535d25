#include "sampler/limits.h"

#include <criterion/criterion.h>

static uint64_t shares(const struct limits *limits)
{
    return (uint64_t)limits->samples_ring_bytes + limits->misses_ring_bytes + limits->table_bytes +
           limits->held_bytes + limits->heap_bytes + limits->loaders * limits->worker_bytes;
}

Test(limits, the_shares_fit_the_free_memory_and_the_bound_in_every_mode)
{
    for (enum sampler_mode mode = SAMPLE_CPU; mode <= SAMPLE_PROBES; mode++)
        for (uint64_t room = 64 * MIB; room < 1000000 * MIB; room *= 3) {
            struct sampler_options options = {.mode = mode, .frequency_hz = 100000};
            struct limits limits;
            cr_assert(limits_compute(&options, (struct resources){room, 8}, &limits, NULL));
            cr_assert_leq(limits.total_bytes, MIN(room / 4 * 3, 4096 * MIB));
            cr_assert_lt(shares(&limits), limits.total_bytes);
            cr_assert_gt(limits.heap_bytes, limits.total_bytes / 8);
        }
}

Test(limits, plenty_of_memory_gives_the_documented_sizes)
{
    struct resources plenty = {65536 * MIB, 64};
    struct limits limits;
    cr_assert(limits_compute(&(struct sampler_options){0}, plenty, &limits, NULL));
    cr_assert(limits.table_bytes == 256 * MIB && limits.held_bytes == 256 * MIB);
    cr_assert(limits_compute(&(struct sampler_options){.continuous = true}, plenty, &limits, NULL));
    cr_assert(limits.table_bytes == 16 * MIB && limits.held_bytes == 16 * MIB);
    struct sampler_options large_tables = {.table_memory_bytes = 3000 * MIB};
    cr_assert(limits_compute(&large_tables, plenty, &limits, NULL));
    cr_assert_eq(limits.table_bytes, 3000 * MIB);
}
