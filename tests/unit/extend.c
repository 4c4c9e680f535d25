/* Inference on demand, in x86-64 code whose frames are known because it is generated here. */
#include "tables/builder/encode.h"
#include "tables/builder/sources.h"

#include <criterion/criterion.h>

#define CODE_VADDR 0x400000
#define CODE_BYTES (96 << 10)

struct program {
    GRand *random;
    uint32_t size;
    uint8_t code[CODE_BYTES];
    /* These are 0 except at the first byte of an instruction that is no padding. */
    int32_t depth[CODE_BYTES];
    uint64_t function_vaddr[CODE_BYTES];
};

static void emit(struct program *program, uint32_t start, int32_t depth, struct span instruction)
{
    program->depth[program->size] = depth;
    program->function_vaddr[program->size] = CODE_VADDR + start;
    memcpy(program->code + program->size, instruction.bytes, instruction.size);
    program->size += instruction.size;
}

/* A few are longer than the first window, and their constants look like other instructions. */
static void add_function(struct program *program)
{
    uint32_t start = program->size;
    int32_t pushes = g_rand_int_range(program->random, 0, 6), depth = 8;
    int32_t moves =
        g_rand_int_range(program->random, 0, 60) ? g_rand_int_range(program->random, 1, 20) : 1200;
    for (; pushes-- > 0; depth += 8)
        emit(program, start, depth, SPAN("\x50"));
    while (moves-- > 0) {
        emit(program, start, depth, SPAN("\x48\xb8\x55\x48\x89\xe5\xc3\xcc\x50\x58"));
        program->code[program->size - 1] = (uint8_t)g_rand_int(program->random);
    }
    for (; depth > 8; depth -= 8)
        emit(program, start, depth, SPAN("\x58"));
    emit(program, start, depth, SPAN("\xc3"));
    program->size = (program->size + 16) & ~15U;
}

static uint32_t check_inferred(const struct program *program, const struct table *table)
{
    uint32_t unread = 0;
    for (uint32_t offset = 0; offset < program->size; offset++) {
        struct unwind_rule rule = table_rule(table, offset);
        unread += rule.kind == RULE_UNREAD;
        uint64_t start_vaddr = 0;
        if (rule.kind != RULE_UNREAD && program->depth[offset] &&
            (!table_function_start(table, CODE_VADDR + offset, &start_vaddr) ||
             start_vaddr != program->function_vaddr[offset] ||
             rule.cfa_offset != program->depth[offset]))
            cr_assert_fail("at %#x: depth %d in %#lx", offset, rule.cfa_offset, start_vaddr);
    }
    return unread;
}

static GBytes *all_unread(const struct image *image)
{
    __attribute__((cleanup(rows_clear))) struct row_set rows;
    rows_init(&rows, image, arch_of(image));
    add_unread(&rows, image_segment_region(image, 0));
    rows_end_source(&rows);
    return encode_table(&rows);
}

Test(extend, each_address_that_is_asked_for_gets_its_whole_function_and_the_rest_can_wait)
{
    for (uint32_t seed = 0; seed < 2; seed++) {
        g_autoptr(GRand) random = g_rand_new_with_seed(seed);
        g_autofree struct program *program = g_new0(struct program, 1);
        program->random = random;
        memset(program->code, 0xcc, CODE_BYTES);
        while (program->size < CODE_BYTES - 13000)
            add_function(program);
        g_autofree struct image *image = g_new(struct image, 1);
        *image = (struct image){.file = {program->code, program->size},
                                .machine = EM_X86_64,
                                .pointer_size = 8,
                                .segment_count = 1,
                                .segments = {{CODE_VADDR, 0, program->size}}};

        g_autoptr(GBytes) bytes = all_unread(image);
        for (int round = 0; round < 6; round++) {
            const uint32_t offsets[] = {g_rand_int_range(random, 0, (int32_t)program->size),
                                        g_rand_int_range(random, 0, (int32_t)program->size)};
            g_autoptr(GBytes) last = bytes;
            bytes = table_extend_image(g_bytes_get_data(last, NULL), image, offsets, 2, NULL);
            const struct table *table =
                table_check(g_bytes_get_data(bytes, NULL), g_bytes_get_size(bytes), NULL);
            cr_assert_neq(table_rule(table, offsets[0]).kind, RULE_UNREAD);
            cr_assert_neq(table_rule(table, offsets[1]).kind, RULE_UNREAD);
            uint32_t unread = check_inferred(program, table);
            cr_assert(round > 0 || unread > program->size / 4);
        }
    }
}
