#include "tests/unit/language_world.h"

#include <criterion/criterion.h>

/* Each word holds its own address. The pages on either side are absent. */
static uint64_t memory[3 * WINDOW_PAGE_BYTES / 8];
static struct language_walk walk;
static struct window window;

static void make_memory(void)
{
    for (size_t i = 0; i < G_N_ELEMENTS(memory); i++)
        memory[i] = MEMORY_START + 8 * i;
    walk.source.memory = (const uint8_t *)memory;
    walk.source.memory_bytes = sizeof(memory);
}

Test(window, gives_just_what_a_read_would, .init = make_memory)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    const uint64_t margin = 2048;
    uint64_t at = 0;
    for (int i = 0; i < 100000; i++) {
        int reach = i % 16 ? 64 : 2000;
        at = (at + 8 * (uint64_t)g_rand_int_range(random, -reach, reach)) %
             (sizeof(memory) + 2 * margin);
        uint64_t address = MEMORY_START - margin + at;
        uint64_t size = 8 * (uint64_t)g_rand_int_range(random, 1, WINDOW_COPY_BYTES / 16 + 1);
        bool is_there = address >= MEMORY_START && address + size <= MEMORY_START + sizeof(memory);
        if (window_move(&walk, &window, address, size) != is_there ||
            (is_there && (window_word(&window, 0) != address ||
                          window_word(&window, size - 8) != address + size - 8)))
            cr_assert_fail("%" G_GUINT64_FORMAT " bytes, in move %d", size, i);
    }
}

Test(window, reads_ahead_only_among_neighbours, .init = make_memory)
{
    const uint64_t middle = MEMORY_START + WINDOW_PAGE_BYTES * 3 / 2;
    for (int step = -64; step <= 64; step += 128) {
        cr_assert(window_move(&walk, &window, MEMORY_START, 32));
        cr_assert(window_move(&walk, &window, middle, 32));
        cr_assert_eq(window.size, 32);
        cr_assert(window_move(&walk, &window, middle + step, 32));
        walk.source.memory_bytes = 0;
        for (int i = 2; i < 12; i++)
            cr_assert(window_move(&walk, &window, middle + (int64_t)i * step, 32));
        make_memory();
    }
}
