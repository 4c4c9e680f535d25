#include "base/self.h"

#include <fcntl.h>
#include <link.h>
#include <stdlib.h>
#include <string.h>

#define DESCRIPTOR_PATH "/proc/self/fd/"

static struct self self = {.library_folder = -1};

static size_t padded(size_t size)
{
    return (size + 3) / 4 * 4;
}

static void find_build_id(const char *notes, size_t size)
{
    for (const char *next = notes; next < notes + size;) {
        const Elf64_Nhdr *note = (const Elf64_Nhdr *)next;
        const char *name = (const char *)(note + 1), *value = name + padded(note->n_namesz);
        if (note->n_type == NT_GNU_BUILD_ID && strcmp(name, ELF_NOTE_GNU) == 0) {
            self.build_id = value;
            self.build_id_size = note->n_descsz;
        }
        next = value + padded(note->n_descsz);
    }
}

static void read_program(const struct dl_phdr_info *program)
{
    for (size_t i = 0; i < program->dlpi_phnum; i++) {
        const Elf64_Phdr *segment = &program->dlpi_phdr[i];
        // NOLINTNEXTLINE(performance-no-int-to-ptr): the loader gives addresses as numbers
        const char *contents = (const char *)(program->dlpi_addr + segment->p_vaddr);
        if (segment->p_type == PT_INTERP)
            self.host_loader = contents;
        if (segment->p_type == PT_NOTE)
            find_build_id(contents, segment->p_memsz);
    }
}

/* The program comes first, then its libraries. */
static int read_object(struct dl_phdr_info *object, size_t size __attribute__((unused)),
                       void *count)
{
    if ((*(int *)count)++ == 0)
        read_program(object);
    else if (strncmp(object->dlpi_name, DESCRIPTOR_PATH, strlen(DESCRIPTOR_PATH)) == 0 &&
             strchr(object->dlpi_name + strlen(DESCRIPTOR_PATH), '/'))
        self.library_folder = (int)strtol(object->dlpi_name + strlen(DESCRIPTOR_PATH), NULL, 10);
    return 0;
}

/* glibc gives constructors the arguments of main(), and the environment before any change to it. */
__attribute__((constructor)) static void read_self(int argc, char **argv, char **environment)
{
    dl_iterate_phdr(read_object, &(int){0});
    if (self.library_folder >= 0)
        fcntl(self.library_folder, F_SETFD, FD_CLOEXEC);

    /* The strings lie end to end. The loader's own copy of GLIBC_TUNABLES is elsewhere, below. */
    char *last = argc ? argv[argc - 1] : NULL;
    for (char **variable = environment; *variable; variable++)
        if ((uintptr_t)*variable > (uintptr_t)last)
            last = *variable;
    self.environment_end = last ? last + strlen(last) : NULL;
}

const struct self *self_facts(void)
{
    return &self;
}
