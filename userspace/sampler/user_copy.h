/*
 * Can this kernel deadlock when BPF reads user memory from an interrupt?
 *
 * From Linux 5.19, hardened usercopy looks up a copy's destination with find_vmap_area(), which
 * takes a spinlock that the interrupted code may hold. Since 6.1.36 and 6.3.10 it does not when
 * page faults are off. Both kinds of kernel have that call in their code, and vendors backport
 * either change, so the answer comes from a trial: copy where it is safe, and count the calls.
 */
#pragma once

enum user_copy {
    USER_COPY_UNKNOWN,
    USER_COPY_LOCKS,
    USER_COPY_SAFE,
};

/* Puts two kprobes on the calling thread for a moment. With USER_COPY_UNKNOWN, sets errno. */
enum user_copy user_copy_try(void);
