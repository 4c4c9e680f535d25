#include "base/scope.h"
#include "tables/image.h"
#include "tests/unit/language_world.h"

#include "tables/runtimes/thread_local_read.h"

#include <criterion/criterion.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>

static struct language_walk walk;
static struct thread_local_place found;

static void *read_own_copy(void *unused G_GNUC_UNUSED)
{
    uint64_t value = 1;
    walk.thread_pointer = (uintptr_t)__builtin_thread_pointer();
    return thread_local_read(&walk, &found, &value) ? GSIZE_TO_POINTER(value) : &walk;
}

static void check_model(const char *model)
{
    g_autofree char *program = g_file_read_link("/proc/self/exe", NULL);
    g_autofree char *folder = g_path_get_dirname(program);
    g_autofree char *path = g_strdup_printf("%s/tests/programs/thread_local_%s.so", folder, model);
    autofd int fd = open(path, O_RDONLY | O_CLOEXEC);
    elf_version(EV_CURRENT);
    Elf *elf = elf_begin(fd, ELF_C_READ_MMAP, NULL);
    static struct image image;
    cr_assert(image_open(&image, elf, NULL), "%s", path);
    cr_assert(thread_local_find(&image, "get", &found), "%s", model);
    cr_assert_not(thread_local_find(&image, "absent", &(struct thread_local_place){0}));
    elf_end(elf);

    struct link_map *library = dlopen(path, RTLD_NOW);
    ((void (*)(uint64_t))dlsym(library, "set"))(0xfeed);
    /* The world is this process. */
    walk.source.memory = (const uint8_t *)MEMORY_START;
    walk.source.memory_bytes = SIZE_MAX / 2;
    walk.load_bias = library->l_addr;
    cr_assert_eq(GPOINTER_TO_SIZE(read_own_copy(NULL)), 0xfeed, "%s", model);
    cr_assert_null(g_thread_join(g_thread_new("other", read_own_copy, NULL)), "%s", model);
}

Test(thread_local, each_thread_has_its_own_value_in_every_model)
{
    const char *models[] = {"general", "local", "initial", "descriptor", "large_descriptor"};
    for (size_t i = 0; i < G_N_ELEMENTS(models); i++)
        check_model(models[i]);
}
