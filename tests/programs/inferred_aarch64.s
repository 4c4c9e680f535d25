// As inferred_x86_64.s, for arm64.

.text
.globl _start
_start:
bl called // expect outermost
mov x8, #93
svc #0
ldr x0, [x0] // expect cfa=sp+0 guessed
ret

called:
stp x29, x30, [sp, #-32]! // expect cfa=sp+0 guessed
mov x29, sp // expect cfa=sp+32 ra=[cfa-24] x29=[cfa-32] guessed
sub sp, sp, x0
blr x1 // expect cfa=x29+32 ra=[cfa-24] x29=[cfa-32] guessed
mov sp, x29
ldp x29, x30, [sp], #32
ret // expect cfa=sp+0 guessed
