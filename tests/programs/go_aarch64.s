// As rules_aarch64.s, for a Go function with a frame of 65,552 bytes, as Go 1.19 compiles it.

.text
.globl _start
_start:
sub x20, sp, #16 // expect cfa=sp+0
sub x20, x20, #16, lsl #12
stp x29, x30, [x20, #-8]
mov sp, x20
sub x29, sp, #8 // expect cfa=sp+65552 ra=[sp+0]
ldp x29, x30, [sp, #-8]
add sp, sp, #16 // expect cfa=sp+65552 ra=[sp+0] x29=[sp-8]
add sp, sp, #16, lsl #12 // expect cfa=sp+65536
ret // expect cfa=sp+0
end:

.section .gopclntab, "a"
header: .long 0xfffffff0
.byte 0, 0, 4, 8
.quad 1, 0, 0, names - header, names - header, names - header, depths - header, index - header
names: .asciz "main.large"
// Pairs of a change, in zigzag form, and a count of instructions.
depths: .uleb128 0, 2, 4, 2 * 65552, 4, 2 * 65552 - 1, 1, 0
index: .long 0, record - index, end - _start
record: .long 0, 0, 0, 0, 1, 0, 0, 0, 0, 0

// runtime.moduledata
.data
.balign 8
.quad header, names
.fill 19, 8
.quad end, _start
