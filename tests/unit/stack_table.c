#include "stacks/stack_table.h"

#include "binaries/binary_ids.h"

#include <criterion/criterion.h>

/* Few enough choices that stacks repeat, and share frames at the same and at other depths. */
static uint64_t random_frame(GRand *random)
{
    uint32_t value = (uint32_t)g_rand_int_range(random, 1, 3);
    uint64_t frame =
        g_rand_int_range(random, 0, 3) ? frame_native(value, 0x10) : frame_make(FRAME_JIT, value);
    frame |= g_rand_int_range(random, 0, 6) ? 0 : FRAME_INTERPRETER;
    return g_rand_int_range(random, 0, 6) ? frame : frame | FRAME_GUESSED;
}

static char *describe(const struct walked_stack *stack)
{
    GString *text = g_string_new(NULL);
    for (uint32_t i = 0; i < stack->kernel_depth; i++)
        g_string_append_printf(text, "k%lx ", stack->kernel_pcs[i]);
    for (uint32_t i = 0; i < stack->user_depth; i++)
        g_string_append_printf(text, "%lx@%u ", stack->user_frames[i],
                               frame_kind(stack->user_frames[i]) == FRAME_JIT ? stack->pid : 0);
    return g_string_free(text, false);
}

Test(stack_table, stacks_get_one_id_exactly_if_they_are_equal_and_keep_their_frames)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(7);
    g_autoptr(GHashTable) ids = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_autoptr(GPtrArray) users = g_ptr_array_new_with_free_func((GDestroyNotify)g_array_unref);
    autoptr(profile) profile = profile_new();
    autoptr(binary_ids) binaries = binary_ids_new(2, NULL);
    binary_ids_add(binaries, NULL, "/one");
    binary_ids_add(binaries, NULL, "/two");
    struct stack_table *table =
        stack_table_new(profile, &(struct name_sources){.binaries = binaries});
    for (int i = 0; i < 20000; i++) {
        g_autoptr(GArray) user = g_array_new(false, false, sizeof(uint64_t));
        for (int depth = g_rand_int_range(random, 0, 4); depth > 0; depth--)
            g_array_append_val(user, (uint64_t){random_frame(random)});
        uint64_t kernel[] = {-(uint64_t)g_rand_int_range(random, 1, 3), -9ULL};
        struct walked_stack stack = {(uint64_t *)user->data,
                                     user->len,
                                     kernel,
                                     g_rand_int(random) % 3,
                                     OWN_NONE,
                                     (uint32_t)g_rand_int_range(random, 1, 3),
                                     NULL};
        g_autofree char *text = describe(&stack);
        void *expected;
        if (!g_hash_table_lookup_extended(ids, text, NULL, &expected)) {
            expected = GUINT_TO_POINTER(users->len);
            g_hash_table_insert(ids, g_strdup(text), expected);
            g_ptr_array_add(users, g_array_ref(user));
        }
        uint32_t id = stack_table_intern(table, &stack);
        cr_assert_eq(id, GPOINTER_TO_UINT(expected), "%s", text);
        cr_assert_eq(stack_table_depth(table, id), stack.kernel_depth + stack.user_depth);
    }

    g_autofree uint32_t *resolved = stack_table_resolve(table);
    for (guint id = 0; id < users->len; id++) {
        const GArray *user = users->pdata[id];
        const uint32_t *locations = profile_frames(profile, resolved[id]) +
                                    profile_stack(profile, resolved[id])->depth - user->len;
        for (guint i = 0; i < user->len; i++) {
            uint64_t frame = g_array_index(user, uint64_t, i);
            const struct profile_location *location = profile_location(profile, locations[i]);
            const char *path = frame_kind(frame) == FRAME_JIT
                                   ? "[jit]"
                                   : binary_ids_describe(binaries, frame_binary_id(frame))->path;
            cr_assert_str_eq(
                profile_string(profile, profile_mapping(profile, location->mapping)->path), path);
            cr_assert_eq(!(location->marks & LOCATION_GUESSED), !(frame & FRAME_GUESSED));
            cr_assert_eq(!(location->marks & LOCATION_INTERPRETER), !(frame & FRAME_INTERPRETER));
        }
    }
    stack_table_free(table);
}
