/* The DWARF decoder against libdw, on this test program's own debug information. */
#include "symbols/unpacked.h"

#include <criterion/criterion.h>
#include <dwarf.h>
#include <elfutils/libdw.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/mman.h>

#define ADDRESS_STEP 97

static bool ignore_progress(G_GNUC_UNUSED uint32_t percent, G_GNUC_UNUSED void *context,
                            G_GNUC_UNUSED GError **error)
{
    return true;
}

static void append_frame(GString *text, const char *function, const char *file, uint64_t line)
{
    g_autofree char *name = g_path_get_basename(file);
    g_string_append_printf(text, "%s %s:%" PRIu64 "; ", function, name, line);
}

static void keep_answer(size_t index, const struct dwarf_frame *frames, size_t count, void *answers)
{
    GString *text = g_string_new(NULL);
    for (size_t i = 0; i < count; i++)
        append_frame(text, frames[i].function, frames[i].file, frames[i].line);
    ((char **)answers)[index] = g_string_free(text, false);
}

static uint64_t number_of(Dwarf_Die *die, unsigned name)
{
    Dwarf_Word number = 0;
    dwarf_formudata(dwarf_attr(die, name, &(Dwarf_Attribute){0}), &number);
    return number;
}

/* NULL where libdw knows of no function. */
static char *answer_of_libdw(Dwarf *dwarf, uint64_t elf_vaddr)
{
    Dwarf_Die unit;
    g_autofree Dwarf_Die *innermost = NULL;
    g_autofree Dwarf_Die *scopes = NULL;
    Dwarf_Files *files;
    if (!dwarf_addrdie(dwarf, elf_vaddr, &unit) ||
        dwarf_getscopes(&unit, elf_vaddr, &innermost) <= 0 ||
        dwarf_getsrcfiles(&unit, &files, NULL) != 0)
        return NULL;
    Dwarf_Line *row = dwarf_getsrc_die(&unit, elf_vaddr);
    const char *file = dwarf_linesrc(row, NULL, NULL) ?: "";
    int line = 0;
    dwarf_lineno(row, &line);

    g_autoptr(GString) text = g_string_new(NULL);
    int count = dwarf_getscopes_die(innermost, &scopes);
    for (Dwarf_Die *scope = scopes; scope < scopes + count; scope++) {
        int tag = dwarf_tag(scope);
        if (tag != DW_TAG_subprogram && tag != DW_TAG_inlined_subroutine)
            continue;
        append_frame(text, dwarf_diename(scope), file, (uint64_t)line);
        if (tag == DW_TAG_subprogram)
            return g_strdup(text->str);
        file = dwarf_filesrc(files, number_of(scope, DW_AT_call_file), NULL, NULL);
        line = (int)number_of(scope, DW_AT_call_line);
    }
    return NULL;
}

Test(dwarf, functions_lines_and_inlining_agree_with_libdw)
{
    autofd int elf_fd = open("/proc/self/exe", O_RDONLY | O_CLOEXEC);
    autofd int unpacked_fd = memfd_create("unpacked", MFD_CLOEXEC);
    struct unpack_request request = {.with_dwarf = true, .max_bytes = UNPACKED_MAX_BYTES};
    cr_assert(unpack(elf_fd, unpacked_fd, &request, (struct unpack_progress){ignore_progress, NULL},
                     NULL));
    autoptr(unpacked) file = unpacked_open(elf_fd, unpacked_fd, NULL);
    if (!file->trailer.has_dwarf)
        cr_skip("the tests were built without -g");

    extern const char etext[], __executable_start[];
    size_t count = (size_t)(etext - __executable_start) / ADDRESS_STEP;
    g_autofree uint64_t *elf_vaddrs = g_new(uint64_t, count);
    for (size_t i = 0; i < count; i++)
        elf_vaddrs[i] = file->trailer.first_code_vaddr + i * ADDRESS_STEP;
    g_autofree char **answers = g_new0(char *, count);
    dwarf_lookup(&file->dwarf, elf_vaddrs, count,
                 &(struct dwarf_client){.found = keep_answer, .context = answers});

    Dwarf *dwarf = dwarf_begin(elf_fd, DWARF_C_READ);
    size_t compared = 0;
    for (size_t i = 0; i < count; i++) {
        g_autofree char *ours = answers[i];
        g_autofree char *theirs = answer_of_libdw(dwarf, elf_vaddrs[i]);
        compared += theirs != NULL;
        if (theirs && g_strcmp0(ours, theirs) != 0)
            cr_assert_fail("at %#" PRIx64 ": %s\nlibdw: %s", elf_vaddrs[i], ours ?: "", theirs);
    }
    dwarf_end(dwarf);
    cr_assert_gt(compared, 1000);
}
