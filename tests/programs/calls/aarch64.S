/* Functions whose first instruction runs more than once for a call, or cannot bear a probe. */
#define BEGIN(name) .type name, %function; name: .cfi_startproc
#define END(name) .cfi_endproc; .size name, . - name

    .text
    .globl loops, loops_alias, loops_twice, loops_when_cold, loops_by_table, recurses, ping
    .globl starts_oddly

BEGIN(loops)
1:  subs x0, x0, 1
    b.ne 1b
    ret
END(loops)
    .set loops_alias, loops

BEGIN(loops_twice)
1:  sub x0, x0, 1
    tbnz x0, 0, 1b
    cbz x0, 2f
    b 1b
2:  ret
END(loops_twice)

BEGIN(loops_when_cold)
.Lwarm:
    sub x0, x0, 1
    cbnz x0, loops_when_cold.cold
    ret
END(loops_when_cold)

BEGIN(loops_by_table)
.Lagain:
    subs x0, x0, 1
    cset x1, eq
    adrp x2, .Lcases
    add x2, x2, :lo12:.Lcases
    ldr x1, [x2, x1, lsl 3]
    br x1
.Ldone:
    ret
END(loops_by_table)

BEGIN(recurses)
1:  subs x0, x0, 1
    b.eq 2f
    str x30, [sp, -16]!
    .cfi_def_cfa_offset 16
    .cfi_offset x30, -16
    bl 1b
    ldr x30, [sp], 16
    .cfi_def_cfa_offset 0
    .cfi_restore x30
2:  ret
END(recurses)

/* Tail calls between two functions are calls. */
BEGIN(ping)
.Lping:
    sub x0, x0, 1
    cbz x0, 1f
    b pong
1:  ret
END(ping)

BEGIN(pong)
    b .Lping
END(pong)

BEGIN(starts_oddly)
1:  ldxr x1, [sp]
    stxr w2, x1, [sp]
    cbnz w2, 1b
    subs x0, x0, 1
    b.ne 1b
    yield
    ret
END(starts_oddly)

BEGIN(loops_when_cold.cold)
    b .Lwarm
END(loops_when_cold.cold)

    .section .data.rel.ro, "aw"
    .balign 8
.Lcases:
    .quad .Lagain, .Ldone

    .section .note.GNU-stack, "", %progbits
