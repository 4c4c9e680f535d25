/*
 * The sources of rows. build.c runs them in this order; see rows.h for how they combine. None can
 * fail: what is damaged or not understood is left without rows, or is RULE_UNSUPPORTED.
 */
#pragma once

#include "tables/builder/rows.h"

void source_eh_frame(struct row_set *rows);
void source_go(struct row_set *rows);
/* @holder is the binary or its debug file. */
void source_debug_frame(struct row_set *rows, const struct image *holder);
/* PLT entries: lld and mold give them no CFI, and no linker does on arm64. */
void source_plt(struct row_set *rows);
/* Signal trampolines with no CFI (musl, the arm64 vDSO), in gaps of at least @min_gap bytes. */
void source_sigreturn(struct row_set *rows, size_t min_gap);

bool section_is_plt(const struct image_section *section);
/* The first rt_sigreturn system call in @code. Empty if there is none. */
struct region find_sigreturn(const struct arch *arch, struct region code);
/* Adds its row. @after_padding: no function needs the byte before it. */
void add_sigreturn(struct row_set *rows, struct region call, bool after_padding);
