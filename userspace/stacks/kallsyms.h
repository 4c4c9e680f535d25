/* A copy of /proc/kallsyms, for a process that may not load BPF programs. */
#pragma once

#include "base/scope.h"

#include <stdint.h>

struct kallsyms;

/* Takes @text, the file's contents. */
struct kallsyms *kallsyms_parse(char *text);
void kallsyms_free(struct kallsyms *kallsyms);
AUTOPTR_DEFINE(kallsyms, kallsyms_free)

/* 0 if absent or hidden. */
uint64_t kallsyms_address(const struct kallsyms *kallsyms, const char *name);
/* As the kernel's %pS: "function+0xOFFSET/0xSIZE [module]". NULL outside any known function. */
char *kallsyms_describe(const struct kallsyms *kallsyms, uint64_t kernel_address);
