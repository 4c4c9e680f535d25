#include "tables/runtimes/operands.h"

#include "tables/runtimes/exports.h"

struct operands export_operands(const struct image *image, const char *function)
{
    struct operands operands = {0};
    struct export found = image_export(image, function);
    struct region code = {found.elf_vaddr, span_slice(image_bytes(image, found.elf_vaddr), 0,
                                                      MIN(found.size, MAX_OPERAND_CODE_BYTES))};
    if (image->machine == EM_X86_64)
        x86_64_operands(code, &operands);
    else if (image->machine == EM_AARCH64)
        aarch64_operands(code, &operands);
    return operands;
}
