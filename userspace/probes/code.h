/*
 * One ELF file's code: its function symbols, the extent of each function, and the pointers in its
 * data. The file is untrusted, so this runs in a worker.
 */
#pragma once

#include "base/error.h"
#include "base/scope.h"
#include "binaries/names_source.h"
#include "probes/operation.h"

struct code_symbol {
    const char *name;    /* without its version */
    const char *version; /* "" if it has none */
    uint64_t elf_vaddr;
    uint64_t size;
    bool is_ifunc; /* the address is that of a resolver, which returns an implementation */
};

struct code {
    struct image image;
    struct name_source source;
    GArray *symbols; /* struct code_symbol: the functions of .symtab and .dynsym */
    GStringChunk *names;
    const struct convention *convention;
    /* Each is made when first needed. */
    GBytes *table;
    GHashTable *relocated;
};

/* @elf must outlive it. */
struct code *code_open(Elf *elf, GError **error);
void code_close(struct code *code);
AUTOPTR_DEFINE(code, code_close)

#define code_symbol(code, i) (&g_array_index((code)->symbols, struct code_symbol, i))

/* A symbol whose size covers @elf_vaddr, or NULL. */
const struct code_symbol *code_symbol_at(const struct code *code, uint64_t elf_vaddr);
/* The function that holds @elf_vaddr, by its symbol or else its unwind information. Or empty. */
struct region code_function_at(struct code *code, uint64_t elf_vaddr);
/* Appends a struct operation for each instruction. */
void code_decode(const struct code *code, struct region region, GArray *operations);
/* Where @elf_vaddr lies in the file, or 0. */
uint64_t code_file_offset(const struct code *code, uint64_t elf_vaddr);
/* The pointer at @elf_vaddr once the file is loaded with no bias; 0 if it is another file's. */
uint64_t code_pointer_at(struct code *code, uint64_t elf_vaddr);
