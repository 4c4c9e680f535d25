/* chain, built so that the kernel can follow it. */
/* flags: -fno-omit-frame-pointer -mno-omit-leaf-frame-pointer */
#include "chain.c" // NOLINT(bugprone-suspicious-include)
