/* More code without CFI than is inferred when a table is built. None of it runs. */
.text
.rept 1100
.balign 4096
ret
.skip 4000
.endr
.section .note.GNU-stack, "", %progbits
