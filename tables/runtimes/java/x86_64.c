/* The stores of constants in x86-64 code: movq $constant, distance(%rip). */
#include "tables/runtimes/java/stores.h"

#define STORE_BYTES 11

void java_x86_64_stores(struct region code, struct loaded_data *data)
{
    for (size_t at = 0; at < code.span.size; at++) {
        at += span_find(span_from(code.span, at), SPAN("\x48\xc7\x05"));
        struct cursor operands = cursor_at(code.span, at + 3);
        int64_t distance = cursor_int(&operands, 4), constant = cursor_int(&operands, 4);
        if (!operands.failed)
            loaded_data_store(data, code.elf_vaddr + at + STORE_BYTES + distance, constant);
    }
}
