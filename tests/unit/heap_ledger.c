#include "sampler/heap_ledger.h"

#include <criterion/criterion.h>

#define PAGES 64
#define MAPPINGS 200

static uint64_t id_of(uint64_t serial, unsigned doublings)
{
    return serial << HEAP_DOUBLINGS_BITS | doublings;
}

Test(heap_ledger, a_block_s_sample_and_its_end_may_come_in_either_order)
{
    autoptr(heap_ledger) ledger = heap_ledger_new(1);
    heap_ledger_add_sample(ledger, id_of(1, 0), 1000, 0, 1, 0);
    heap_ledger_add_record(ledger, &(struct heap_record){.outcome = HEAP_FREED, id_of(1, 0)});
    heap_ledger_add_record(ledger, &(struct heap_record){.outcome = HEAP_FREED, id_of(2, 0)});
    heap_ledger_add_record(ledger, &(struct heap_record){.outcome = HEAP_FAILED, id_of(3, 0)});
    heap_ledger_add_sample(ledger, id_of(2, 0), 200, 0, 1, 0);
    heap_ledger_add_sample(ledger, id_of(3, 0), 5000, 0, 1, 0);
    heap_ledger_add_sample(ledger, id_of(4, 0), 70, 0, 1, 0);
    g_autofree int64_t *values = heap_ledger_close(ledger);
    cr_assert_arr_eq(values, ((int64_t[]){3, 1270, 1, 70}), HEAP_COLUMN_COUNT * sizeof(*values));
}

Test(heap_ledger, a_disowned_span_loses_only_the_live_bytes_of_its_own_process_and_time)
{
    autoptr(heap_ledger) ledger = heap_ledger_new(1);
    heap_ledger_add_sample(ledger, id_of(1, 0), 100, 0, 7, 10);
    heap_ledger_add_sample(ledger, id_of(2, 0), 200, 0, 7, 20);
    heap_ledger_add_sample(ledger, id_of(3, 0), 400, 0, 8, 20);
    heap_ledger_disown(ledger, &(struct heap_span){7, 15, 25});
    heap_ledger_add_sample(ledger, id_of(4, 0), 800, 0, 7, 30);
    g_autofree int64_t *values = heap_ledger_close(ledger);
    cr_assert_arr_eq(values, ((int64_t[]){4, 1500, 3, 1300}), HEAP_COLUMN_COUNT * sizeof(*values));
}

/* The model is the owner of each page of two processes. Row N is the mapping with serial N + 1. */
Test(heap_ledger, each_mapping_keeps_the_pages_that_nothing_has_unmapped_or_replaced)
{
    uint64_t page = (uint64_t)getpagesize();
    for (guint32 seed = 0; seed < 20; seed++) {
        g_autoptr(GRand) random = g_rand_new_with_seed(seed);
        autoptr(heap_ledger) ledger = heap_ledger_new(65536);
        int owners[2][PAGES] = {0};
        int64_t made[MAPPINGS] = {0};
        for (int serial = 1; serial <= MAPPINGS; serial++) {
            int process = g_rand_boolean(random),
                maps = g_rand_boolean(random) || serial == MAPPINGS;
            int first = g_rand_int_range(random, 0, PAGES - 8),
                count = g_rand_int_range(random, 1, 8);
            struct heap_record record = {.outcome = maps ? HEAP_MAPPED : HEAP_UNMAPPED,
                                         id_of(serial, HEAP_IS_MAPPING),
                                         {{7, process}, (1 + first) * page},
                                         count * page - 5};
            heap_ledger_add_record(ledger, &record);
            if (maps)
                heap_ledger_add_sample(ledger, record.id, record.size, serial - 1, 1, 0);
            made[serial - 1] = maps ? count : 0;
            for (int i = first; i < first + count; i++)
                owners[process][i] = maps ? serial : 0;
        }
        g_autofree int64_t *values = heap_ledger_close(ledger);
        for (int row = 0; row < MAPPINGS; row++) {
            int64_t kept = 0;
            for (int i = 0; i < 2 * PAGES; i++)
                kept += owners[i / PAGES][i % PAGES] == row + 1;
            cr_assert_eq(values[row * HEAP_COLUMN_COUNT + HEAP_ALLOC_SPACE],
                         made[row] * (int64_t)page);
            cr_assert_eq(values[row * HEAP_COLUMN_COUNT + HEAP_INUSE_SPACE], kept * (int64_t)page);
        }
    }
}
