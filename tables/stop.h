/*
 * Why a walk ended. Every sample has exactly one reason.
 *
 * Captures and --stats hold the label, so a label never changes its meaning.
 */
#pragma once

/* X(name, label, explanation, advice) */
#define STOP_REASONS(X)                                                                         \
    X(COMPLETE, "complete", "the walk reached an outermost frame", "")                          \
    X(KERNEL_ONLY, "kernel-only", "the task had no user stack", "")                             \
    X(NO_CFI, "no-cfi", "code has no unwind information, and no guess held",                    \
      "build it with -fasynchronous-unwind-tables, or install its debug file")                  \
    X(UNSUPPORTED_RULE, "unsupported-rule", "an unwind rule cannot be expressed in a table",    \
      "`unspool table ELF --dump` shows the rows")                                              \
    X(REGISTER_LOST, "register-lost", "a rule needs a register whose value is unknown", "")     \
    X(STACK_UNREADABLE, "stack-unreadable", "a stack page was not in memory",                   \
      "common just after fork, and under memory pressure")                                      \
    X(STACK_CUT, "stack-cut", "the stack is larger than the part that was copied", "")          \
    X(BAD_FRAME, "bad-frame", "a rule gave a frame that cannot be the caller's",                \
      "the code's unwind information is wrong there, or it was switching stacks")               \
    X(NOT_CODE, "not-code", "a return address is outside executable memory",                    \
      "the code's unwind information is wrong there, or it was switching stacks")               \
    X(TOO_DEEP, "too-deep", "the stack is deeper than 1,024 frames; the newest are kept", "")   \
    X(JIT_NO_FRAME_POINTER, "jit-no-frame-pointer", "generated code keeps no frame pointer",    \
      "start the runtime with the flag that keeps frame pointers")                              \
    X(FILE_GONE, "file-gone", "a binary vanished before it could be read", "")                  \
    X(BAD_BINARY, "bad-binary", "a binary could not be read or parsed",                         \
      "`unspool table ELF` names the cause")                                                    \
    X(NO_TABLE, "no-table", "a table could not be loaded, or the sample could not wait for it", \
      "raise the limit that a notice above names, or else --table-memory; or lower -F")         \
    X(MAPPINGS_CHANGED, "mappings-changed", "the process was changing its mappings", "")        \
    X(COMPAT_32, "32-bit", "the process is 32-bit, so only its leaf is known", "")              \
    X(CHAIN_ENDED, "chain-ended",                                                               \
      "perf.data has no copy of the stack, and its chain of frame pointers ended",              \
      "record with `perf record --call-graph dwarf`")                                           \
    X(RESUMED, "resumed", "the thread left its wait before its stack could be read", "")        \
    X(OTHER_PID_NAMESPACE, "other-pid-namespace",                                               \
      "the thread stayed blocked outside unspool's PID namespace, so only its kernel stack is " \
      "known",                                                                                  \
      "run unspool in the host's PID namespace")                                                \
    X(RUNTIME_PENDING, "runtime-pending",                                                       \
      "the sample came before its language runtime's binary had been read", "")                 \
    X(RUNTIME_UNKNOWN, "runtime-unknown",                                                       \
      "this version of unspool cannot read this build of the language runtime", "")             \
    X(LANGUAGE_UNREADABLE, "language-unreadable",                                               \
      "a page of the language runtime's frames was not in memory", "")                          \
    X(LANGUAGE_BAD_FRAME, "language-bad-frame",                                                 \
      "the language runtime was changing its frames, or they are damaged", "")                  \
    X(VIRTUAL_THREAD, "virtual-thread",                                                         \
      "a virtual thread had resumed, and its older frames in the heap could not be read", "")

enum stop_reason {
#define X(name, label, explanation, advice) STOP_##name,
    STOP_REASONS(X)
#undef X
    STOP_REASON_COUNT,
    /* Not a reason: the walk goes on. */
    STOP_NONE = 255,
};
