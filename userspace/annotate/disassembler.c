#include "annotate/disassembler.h"

#include "sandbox/library.h"
#include "sandbox/worker.h"

#include <Zydis/Zydis.h>
#include <capstone/capstone.h>
#include <elf.h>

/* Zydis knows every x86 instruction, and Debian 12's Capstone lacks much of AVX-512. */
#define CAPSTONE "libcapstone.so." G_STRINGIFY(CS_API_MAJOR)
#define FUNCTIONS(X) X(cs_open) X(cs_disasm) X(cs_free)
static struct {
    FUNCTIONS(LIBRARY_POINTER)
} capstone;
static bool has_capstone;

struct request {
    uint64_t elf_vaddr;
    uint32_t file_offset, size;
    uint64_t machine;
};

static void decode_x86(const uint8_t *bytes, size_t size, struct instruction *out)
{
    ZydisDisassembledInstruction decoded;
    bool known = ZYAN_SUCCESS(
        ZydisDisassembleATT(ZYDIS_MACHINE_MODE_LONG_64, out->elf_vaddr, bytes, size, &decoded));
    out->size = known ? decoded.info.length : 1;
    g_strlcpy(out->text, known ? decoded.text : "(bad)", sizeof(out->text));
}

static void decode_arm64(csh handle, const uint8_t *bytes, size_t size, struct instruction *out)
{
    cs_insn *decoded;
    uint32_t word = 0;
    out->size = (uint32_t)MIN(size, sizeof(word));
    memcpy(&word, bytes, out->size);
    if (!capstone.cs_disasm(handle, bytes, size, out->elf_vaddr, 1, &decoded)) {
        g_snprintf(out->text, sizeof(out->text), ".inst 0x%08x", word);
        return;
    }
    g_snprintf(out->text, sizeof(out->text), "%s %s", decoded->mnemonic, decoded->op_str);
    capstone.cs_free(decoded, 1);
}

static bool disassembler_main(struct channel *parent, GError **error)
{
    autofd int fd = -1;
    struct request request = {0};
    g_autoptr(GBytes) message = channel_receive(parent, sizeof(request), &fd, error);
    if (!message)
        return false;
    memcpy(&request, g_bytes_get_data(message, NULL), g_bytes_get_size(message));
    g_autofree uint8_t *bytes = g_malloc(request.size);
    if (pread(fd, bytes, request.size, request.file_offset) != request.size)
        return fail(error, "cannot read the function's code");
    csh handle = 0;
    if (request.machine == EM_AARCH64 &&
        (!has_capstone || capstone.cs_open(CS_ARCH_ARM64, CS_MODE_ARM, &handle) != CS_ERR_OK))
        return fail(error, "arm64 instructions need " CAPSTONE "; install Capstone");

    g_autoptr(GArray) all = g_array_new(false, false, sizeof(struct instruction));
    for (uint32_t at = 0; at < request.size;) {
        struct instruction one = {.elf_vaddr = request.elf_vaddr + at};
        if (handle)
            decode_arm64(handle, bytes + at, request.size - at, &one);
        else
            decode_x86(bytes + at, request.size - at, &one);
        g_array_append_val(all, one);
        at += one.size;
    }
    return channel_send(parent, all->data, all->len * sizeof(struct instruction), -1, error);
}

bool disassembler_init(GError **error)
{
    has_capstone =
        library_load(CAPSTONE, (const char *[]){FUNCTIONS(LIBRARY_NAME) NULL}, &capstone, NULL);
    return workers_init(error);
}

GBytes *disassemble(int fd, uint32_t file_offset, uint32_t size, uint64_t elf_vaddr,
                    uint16_t machine, GError **error)
{
    static const struct worker_limits limits = {.memory_bytes = 512 << 20, .reply_seconds = 20};
    struct request request = {elf_vaddr, file_offset, size, machine};
    autoptr(channel) worker = worker_start(disassembler_main, &limits, error);
    return worker && channel_send(worker, &request, sizeof(request), fd, error)
               ? channel_receive(worker, size * sizeof(struct instruction), NULL, error)
               : NULL;
}
