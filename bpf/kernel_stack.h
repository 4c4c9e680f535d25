/* Our own walk of the kernel's stack, on the architectures where that is quicker than asking. */
#pragma once

#ifdef UNSPOOL_ARCH_x86_64
#include "bpf/x86_64/kernel_stack.h"
#else
#include "bpf/aarch64/kernel_stack.h"
#endif
