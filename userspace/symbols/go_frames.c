#include "symbols/go_frames.h"

bool go_frames_open(struct go_pclntab *table, GBytes *file)
{
    elf_version(EV_CURRENT);
    Elf *elf = elf_memory((char *)g_bytes_get_data(file, NULL), g_bytes_get_size(file));
    struct image image;
    bool found = image_open(&image, elf, NULL) && go_pclntab_find(&image, table);
    elf_end(elf);
    return found;
}

size_t go_frames_find(const struct go_pclntab *table, uint64_t elf_vaddr,
                      struct dwarf_frame frames[DWARF_MAX_FRAMES])
{
    struct go_function function;
    if (!go_function_find(table, elf_vaddr, &function))
        return 0;
    for (size_t count = 1;; count++) {
        int32_t file = go_value_at(table, &function, function.file_table, elf_vaddr);
        int32_t line = go_value_at(table, &function, function.line_table, elf_vaddr);
        int32_t call_index = go_value_at(table, &function, function.inline_table, elf_vaddr);
        struct go_inlined_call call;
        bool is_inlined =
            count < DWARF_MAX_FRAMES && go_inlined_call(table, &function, call_index, &call);
        int32_t start_line = is_inlined ? call.start_line : function.start_line;
        frames[count - 1] = (struct dwarf_frame){
            is_inlined ? call.name : function.name, go_file_name(table, &function, file),
            (uint32_t)MAX(line, 0), (uint32_t)MAX(start_line, 0), NULL};
        if (!is_inlined)
            return count;
        elf_vaddr = call.caller_vaddr;
    }
}
