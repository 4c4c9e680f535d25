// As rules_x86_64.s, for arm64.

.macro function name
.cfi_endproc
\name: .cfi_startproc
.endm

.text
.globl _start
_start: .cfi_startproc
nop // expect outermost
.cfi_undefined x30
nop // expect outermost

function signs
hint #25 // expect cfa=sp+0
.cfi_negate_ra_state
stp x29, x30, [sp, #-32]! // expect cfa=sp+0
.cfi_def_cfa_offset 32
.cfi_offset x29, -32
.cfi_offset x30, -24
.cfi_offset x28, -16
ldp x29, x30, [sp], #32 // expect cfa=sp+32 ra=[cfa-24] x29=[cfa-32] x28=[cfa-16]
.cfi_def_cfa_offset 0
.cfi_restore x29
.cfi_restore x30
.cfi_restore x28
ret // expect cfa=sp+0

function wide
.cfi_def_cfa_offset 100000
.cfi_offset x29, -100000
.cfi_offset x30, -99992
nop // expect cfa=sp+100000 ra=[sp+8] x29=[sp+0]
.cfi_def_cfa_register x29
nop // expect cfa=x29+100000 ra=[x29+8] x29=[x29+0]

function other_link
.cfi_return_column x15
nop // expect cfa=sp+0 ra=x15

function vector_length
.cfi_escape 0x0f, 8, 0x8f, 0, 0x92, 0x2e, 0, 0x38, 0x1e, 0x22
nop // expect unsupported
.cfi_endproc

nop
bare_trampoline:
mov x8, #139 // expect signal
svc #0 // expect signal
