# One function for each form of unwind rule. tests/cli/test_table.py reads the `expect` comments:
# each is the table's rule for the instruction on its line. The code is never run.

.macro function name
.cfi_endproc
.p2align 4
\name: .cfi_startproc
.endm

.text
.globl _start
_start: .cfi_startproc
.cfi_undefined rip
nop # expect outermost

function pushes
push %rbp # expect cfa=rsp+8 ra=[cfa-8]
.cfi_adjust_cfa_offset 8
.cfi_offset rbp, -16
mov %rsp, %rbp # expect cfa=rsp+16 ra=[cfa-8] rbp=[cfa-16]
.cfi_def_cfa_register rbp
.cfi_remember_state
pop %rbp # expect cfa=rbp+16 ra=[cfa-8] rbp=[cfa-16]
.cfi_def_cfa rsp, 8
.cfi_restore rbp
ret # expect cfa=rsp+8 ra=[cfa-8]
.cfi_restore_state
.skip 70000
nop # expect cfa=rbp+16 ra=[cfa-8] rbp=[cfa-16]

function wide
.cfi_def_cfa_offset 0x12345678
nop # expect cfa=rsp+305419896 ra=[cfa-8]
.cfi_offset rbx, -0x12345678
nop # expect cfa=rsp+305419896 ra=[cfa-8] rbx=[rsp+0]

function realigned
.cfi_def_cfa r10, 0
nop # expect cfa=r10+0 ra=[cfa-8]
.cfi_escape 0x10, 6, 2, 0x76, 0
.cfi_escape 0x0f, 3, 0x76, 0x78, 0x06
nop # expect cfa=[rbp-8]+0 ra=[cfa-8] rbp=[rbp+0]
.cfi_def_cfa rsp, 8
.cfi_same_value rbp
nop # expect cfa=rsp+8 ra=[cfa-8]

function in_memory
.cfi_escape 0x0f, 6, 0x77, 0x98, 0x01, 0x06, 0x23, 8
nop # expect cfa=[rsp+152]+8 ra=[cfa-8]
.cfi_escape 0x0f, 10, 0x77, 8, 0x79, 0, 0x38, 0x1e, 0x22, 0x06, 0x23, 8
nop # expect cfa=[rsp+8+r9*8]+8 ra=[cfa-8]
.cfi_escape 0x0f, 8, 0x77, 56, 0x06, 0x23, 24, 0x06, 0x23, 16
nop # expect cfa=[[rsp+56]+24]+16 ra=[cfa-8]

function vforks
.cfi_def_cfa_offset 0
.cfi_register rip, rdi
nop # expect cfa=rsp+0 ra=rdi

function jumps_far
.cfi_def_cfa rdi, 0
.cfi_register rsp, r8
.cfi_register rbp, r9
.cfi_register rip, rdx
.cfi_offset rbx, 0
nop # expect cfa=rdi+0 ra=rdx rsp=r8 rbp=r9 rbx=[cfa+0]
.cfi_escape 0x15, 7, 0x7e
nop # expect cfa=rdi+0 ra=rdx rsp=cfa+16 rbp=r9 rbx=[cfa+0]

function beyond_us
.cfi_escape 0x10, 3, 3, 0x09, 0xe0, 0x1a
nop # expect cfa=rsp+8 ra=[cfa-8] rbx=lost
.cfi_escape 0x0f, 5, 0x77, 0, 0x06, 0x06, 0x06
nop # expect unsupported
.cfi_escape 0x0f, 6, 0x77, 0, 0x06, 0x23, 4, 0x06
nop # expect unsupported
.cfi_def_cfa rsp, 8
.cfi_escape 0x10, 16, 2, 0x70, 0
nop # expect unsupported

function trampoline
.cfi_signal_frame
.cfi_escape 0x0f, 4, 0x77, 0xa0, 0x01, 0x06
nop # expect signal
mov $15, %rax
syscall # expect signal

function not_the_kernels
.cfi_signal_frame
nop # expect cfa=rsp+8 ra=[cfa-8] switches
.cfi_endproc

.p2align 4
nop # expect signal
bare_trampoline:
mov $15, %rax
syscall # expect signal
