/* A table as a worker or the cache might hand it over: the check, then every kind of query. */
#include "tables/format.h"
#include "tests/fuzz/table_use.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    g_autofree void *bytes = g_memdup2(data, size);
    const struct table *table = table_check(bytes, size, NULL);
    if (!table)
        return 0;

    use_table(table, false);
    for (uint32_t i = 0; i <= table->buckets.count; i++)
        table_rule(table, table->code_offset + i * (TABLE_BUCKET_BYTES + 1) - 1);
    return 0;
}
