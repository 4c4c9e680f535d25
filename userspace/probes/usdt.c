#include "probes/usdt.h"

#define STAPSDT_NOTE_TYPE 3
#define MAX_INSTRUCTION_BYTES 16

struct usdt_note {
    uint64_t elf_vaddr, semaphore_vaddr;
    char *name; /* PROVIDER:NAME */
};

/* Three addresses, then the provider, the name and the arguments as strings. */
static struct usdt_note read_note(const struct code *code, struct span note)
{
    size_t word = code->image.pointer_size;
    struct span text = span_from(note, 3 * word);
    g_autofree char *provider = g_strndup((const char *)text.bytes ?: "", text.size);
    text = span_from(text, strlen(provider) + 1);
    g_autofree char *name = g_strndup((const char *)text.bytes ?: "", text.size);

    /* A tool such as prelink moves the sections and leaves the notes. */
    uint64_t base_vaddr = image_find_section(&code->image, ".stapsdt.base").region.elf_vaddr;
    uint64_t moved = base_vaddr ? base_vaddr - span_uint(note, word, word) : 0;
    uint64_t semaphore_vaddr = span_uint(note, 2 * word, word);
    return (struct usdt_note){span_uint(note, 0, word) + moved,
                              semaphore_vaddr ? semaphore_vaddr + moved : 0,
                              g_strconcat(provider, ":", name, NULL)};
}

static bool add_note(struct code *code, const struct usdt_note *note, GArray *sites, GError **error)
{
    /* The linker keeps the note of a function that it has discarded. */
    const struct image *image = &code->image;
    if (!note->elf_vaddr ||
        !segment_at_vaddr(image->segments, image->segment_count, note->elf_vaddr))
        return true;
    g_autoptr(GArray) operations = g_array_new(false, false, sizeof(struct operation));
    struct span bytes = span_slice(image_bytes(image, note->elf_vaddr), 0, MAX_INSTRUCTION_BYTES);
    code_decode(code, (struct region){note->elf_vaddr, bytes}, operations);
    struct probe_site *site =
        site_add(sites, code, operations->len ? (struct operation *)operations->data : NULL,
                 (union probe_cookie){.roles = PROBE_COUNTS});
    if (!site)
        return fail(error, "it marks an instruction that the kernel cannot probe");
    if (!note->semaphore_vaddr)
        return true;
    uint64_t offset = code_file_offset(code, note->semaphore_vaddr);
    site->semaphore_offset = (uint32_t)offset;
    return (offset && offset <= UINT32_MAX && offset % 2 == 0) ||
           fail(error, "its semaphore is not in the file's data");
}

bool usdt_place(struct code *code, const char *name, GArray *sites, GError **error)
{
    Elf_Scn *section = image_find_section(&code->image, ".note.stapsdt").handle;
    Elf_Data *notes = section ? elf_getdata(section, NULL) : NULL;
    bool found = false;
    GElf_Nhdr header;
    for (size_t at = 0, name_at, note_at;
         notes && (at = gelf_getnote(notes, at, &header, &name_at, &note_at));) {
        if (header.n_type != STAPSDT_NOTE_TYPE)
            continue;
        struct usdt_note note =
            read_note(code, (struct span){(uint8_t *)notes->d_buf + note_at, header.n_descsz});
        g_autofree char *written = note.name;
        /* DTrace spells query__start as query-start. */
        g_autoptr(GString) dashed = g_string_new(written);
        g_string_replace(dashed, "__", "-", 0);
        if (!g_str_equal(written, name) && !g_str_equal(dashed->str, name))
            continue;
        found = true;
        if (!add_note(code, &note, sites, error))
            return false;
    }
    return found || fail(error, "the file has no %s; `readelf -n` lists them",
                         notes ? "such USDT probe" : "USDT probes");
}
