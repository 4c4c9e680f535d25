/* Arenas, on real BPF maps with no program: the tests play the walks' part. */
#include "sampler/arenas.h"

#include <bpf/bpf.h>
#include <criterion/criterion.h>
#include <string.h>

static struct shared_state shared = {.clock = 100};
static struct program program = {.shared = &shared};
static struct table *tables[16];

static struct arenas *open_arenas(uint64_t budget_bytes)
{
    LIBBPF_OPTS(bpf_map_create_opts, inner, .map_flags = BPF_F_MMAPABLE | BPF_F_INNER_MAP);
    autofd int model = bpf_map_create(BPF_MAP_TYPE_ARRAY, NULL, 4, TABLE_LINE_BYTES, 1, &inner);
    if (model < 0)
        cr_skip_test("makes BPF maps, which needs root");
    LIBBPF_OPTS(bpf_map_create_opts, outer, .inner_map_fd = (uint32_t)model);
    program.arenas_fd = bpf_map_create(BPF_MAP_TYPE_ARRAY_OF_MAPS, NULL, 4, 4, MAX_ARENAS, &outer);
    return arenas_new(&program, budget_bytes);
}

/* Every byte after the header is @id. */
static bool load(struct arenas *arenas, uint8_t id, uint32_t bytes, bool needed)
{
    if (!tables[id])
        tables[id] = memset(g_malloc(bytes), id, bytes);
    tables[id]->rules = (struct table_part){1, bytes / TABLE_LINE_BYTES - 1};
    return arenas_load(arenas, id, tables[id], needed);
}

/* Reads the table's last line as a walk would. */
static bool is_loaded(uint8_t id, uint32_t bytes)
{
    uint64_t where = shared.slots[id].place;
    uint32_t arena = (uint8_t)(where >> 32), line = (uint32_t)where + bytes / TABLE_LINE_BYTES - 1;
    uint32_t map_id;
    if (where >> 40 != id || bpf_map_lookup_elem(program.arenas_fd, &arena, &map_id) < 0)
        return false;
    autofd int fd = bpf_map_get_fd_by_id(map_id);
    uint8_t found[TABLE_LINE_BYTES];
    return bpf_map_lookup_elem(fd, &line, found) == 0 && found[0] == id;
}

Test(arenas, no_table_is_evicted_while_the_budget_has_room)
{
    struct arenas *arenas = open_arenas(4 * MIB);
    for (uint8_t id = 1; id <= 8; id++)
        cr_assert(load(arenas, id, MIB / 2, id > 2));
    for (uint8_t id = 1; id <= 8; id++)
        cr_assert(is_loaded(id, MIB / 2), "table %u", id);
    cr_assert_eq(arenas_peak_bytes(arenas), 4 * MIB);
    arenas_free(arenas);
}

Test(arenas, past_the_budget_a_needed_table_evicts_the_coldest_and_never_a_hot_one)
{
    struct arenas *arenas = open_arenas(MIB);
    for (uint8_t id = 1; id <= 4; id++)
        cr_assert(load(arenas, id, MIB / 4, true));
    cr_assert_not(load(arenas, 5, MIB / 4, true));

    shared.clock += 10;
    shared.slots[1].used_at = shared.slots[2].used_at = shared.slots[4].used_at = shared.clock - 5;
    cr_assert_not(load(arenas, 5, MIB / 4, false));
    cr_assert(load(arenas, 5, MIB / 4, true));
    for (uint8_t id = 1; id <= 5; id++)
        cr_assert_eq(is_loaded(id, MIB / 4), id != 3, "table %u", id);
    arenas_free(arenas);
}

Test(arenas, a_table_that_grows_again_and_again_stays_loaded_in_the_same_room)
{
    struct arenas *arenas = open_arenas(MIB);
    cr_assert(load(arenas, 1, MIB / 8, true));
    for (uint32_t bytes = MIB / 8; (bytes += 4096) < MIB / 4;) {
        struct table *last = tables[1];
        tables[1] = memset(g_malloc(bytes), 1, bytes);
        tables[1]->rules = (struct table_part){1, bytes / TABLE_LINE_BYTES - 1};
        arenas_replace(arenas, 1, tables[1]);
        g_free(last);
        cr_assert(is_loaded(1, bytes), "%u bytes", bytes);
    }
    cr_assert_lt(arenas_peak_bytes(arenas), MIB / 2);
    arenas_free(arenas);
}

Test(arenas, unloaded_space_is_used_again_before_they_grow)
{
    struct arenas *arenas = open_arenas(4 * MIB);
    cr_assert(load(arenas, 1, MIB, true));
    arenas_unload(arenas, 1);
    cr_assert_not(is_loaded(1, MIB));
    cr_assert(load(arenas, 2, MIB, true));
    cr_assert(is_loaded(2, MIB));
    cr_assert_eq(shared.slots[2].place, table_place(2, 0, 0));
    arenas_free(arenas);
}

Test(arenas, binaries_with_one_table_share_it_until_the_last_is_unloaded)
{
    struct arenas *arenas = open_arenas(MIB);
    cr_assert(load(arenas, 1, MIB, true));
    cr_assert(arenas_load(arenas, 2, tables[1], true));
    cr_assert_eq(shared.slots[2].place, table_place(2, 0, 0));
    cr_assert_eq(arenas_peak_bytes(arenas), MIB);

    arenas_unload(arenas, 1);
    cr_assert_not(load(arenas, 3, MIB, true));
    arenas_unload(arenas, 2);
    cr_assert(load(arenas, 3, MIB, true));
    arenas_free(arenas);
}

Test(arenas, a_table_larger_than_every_arena_is_loaded_once_the_hot_ones_leave_it_room)
{
    struct arenas *arenas = open_arenas(4 * MIB);
    for (uint8_t id = 1; id <= 8; id++)
        cr_assert(load(arenas, id, MIB / 2, true));
    cr_assert_not(load(arenas, 9, 3 * MIB, true));
    cr_assert(is_loaded(8, MIB / 2));

    shared.clock += 10;
    shared.slots[4].used_at = shared.slots[8].used_at = shared.clock;
    cr_assert(load(arenas, 9, 3 * MIB, true));
    cr_assert(load(arenas, 4, MIB / 2, true) && load(arenas, 8, MIB / 2, true));
    cr_assert(is_loaded(9, 3 * MIB) && is_loaded(4, MIB / 2) && is_loaded(8, MIB / 2));
    cr_assert_eq(shared.slots[1].place, 0);
    cr_assert_eq(arenas_peak_bytes(arenas), 4 * MIB);
    arenas_free(arenas);
}
