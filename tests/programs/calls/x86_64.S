/* Functions whose first instruction runs more than once for a call, or cannot bear a probe. */
#define BEGIN(name) .type name, @function; name: .cfi_startproc
#define END(name) .cfi_endproc; .size name, . - name

    .text
    .globl loops, loops_alias, loops_twice, loops_when_cold, loops_by_table, recurses, ping
    .globl starts_oddly

BEGIN(loops)
1:  dec %rdi
    jnz 1b
    ret
END(loops)
    .set loops_alias, loops

BEGIN(loops_twice)
1:  dec %rdi
    test $1, %dil
    jnz 1b
    test %rdi, %rdi
    jz 2f
    jmp 1b
2:  ret
END(loops_twice)

BEGIN(loops_when_cold)
.Lwarm:
    dec %rdi
    jnz loops_when_cold.cold
    ret
END(loops_when_cold)

BEGIN(loops_by_table)
.Lagain:
    xor %eax, %eax
    dec %rdi
    setz %al
    lea .Lcases(%rip), %rdx
    movslq (%rdx, %rax, 4), %rax
    add %rdx, %rax
    jmp *%rax
.Ldone:
    ret
END(loops_by_table)

BEGIN(recurses)
1:  dec %rdi
    jz 2f
    call 1b
2:  ret
END(recurses)

/* Tail calls between two functions are calls. */
BEGIN(ping)
.Lping:
    dec %rdi
    jz 1f
    jmp pong
1:  ret
END(ping)

BEGIN(pong)
    jmp .Lping
END(pong)

BEGIN(starts_oddly)
1:  lock incq -8(%rsp)
    dec %rdi
    jnz 1b
    lock incq -8(%rsp)
    ret
END(starts_oddly)

BEGIN(loops_when_cold.cold)
    jmp .Lwarm
END(loops_when_cold.cold)

    .section .rodata
.Lcases:
    .long .Lagain - .Lcases, .Ldone - .Lcases

    .section .note.GNU-stack, "", @progbits
