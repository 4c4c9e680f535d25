# As rules_x86_64.s, for code that has no CFI.

.text
# The entry ends in a system call that never returns, and other functions follow at once.
.globl _start
_start:
call called # expect outermost
mov $60, %eax
syscall
called:
push %rbx # expect cfa=rsp+8 ra=[cfa-8] guessed
pushfq
popfq # expect cfa=rsp+24 ra=[cfa-8] rbx=[cfa-16] guessed
call *%rax # expect cfa=rsp+16 ra=[cfa-8] rbx=[cfa-16] guessed
pop %rbx
ret # expect cfa=rsp+8 ra=[cfa-8] guessed

# As clone(), whose child ends in a jump. What follows is not a case of that.
.balign 64, 0xcc
syscall
test %eax, %eax # expect cfa=rsp+8 ra=[cfa-8] guessed clones
jz 1f
ret
1: xor %ebp, %ebp # expect outermost
and $-16, %rsp
jmp *%r9
call *%rax # expect unsupported guessed
ud2

# Compiled code only looks like it.
.balign 64, 0xcc
push %rbp
syscall
test %eax, %eax
js 1f
xor %ebp, %ebp # expect cfa=rsp+16 ra=[cfa-8] rbp=[cfa-16] guessed
2: jmp 2b
1: pop %rbp
ret

# The first way out is a tail call with arguments on the stack, as in V8's builtins.
.balign 64, 0xcc
test %eax, %eax # expect cfa=rsp+8 ra=[cfa-8] guessed
jz 1f
push %rcx
push %rdx
jmp _start - 4096
1: ret # expect cfa=rsp+8 ra=[cfa-8] guessed

# The only way out is such a tail call.
.balign 64, 0xcc
push %rcx # expect cfa=rsp+8 ra=[cfa-8] guessed
push %rdx # expect cfa=rsp+16 ra=[cfa-8] guessed
jmp _start - 4096

# Only a later function, which has lost its stack pointer, is seen to lead here.
.balign 64, 0xcc
tail_called:
test %eax, %eax # expect cfa=rsp+8 ra=[cfa-8] guessed
ret
.balign 64, 0xcc
sub %rax, %rsp
jmp tail_called # expect unsupported guessed

# It is jumped to with a frame, and leaves that.
.balign 64, 0xcc
push %rax # expect cfa=rbp+16 ra=[cfa-8] rbp=[cfa-16] rbx=lost r12=lost r13=lost r14=lost r15=lost guessed
call *%rax
mov %rbp, %rsp
pop %rbp
jmp *%rcx # expect cfa=rsp+8 ra=[cfa-8] rbx=lost r12=lost r13=lost r14=lost r15=lost guessed

# It returns inside a frame that it made for its caller, so neither pointer leads to that.
.balign 64, 0xcc
mov (%rdi), %r8 # expect unsupported guessed
incl (%r8)
pop %r15
push %rbp
mov %rsp, %rbp
push %rsi
push %rdi
push %r15 # expect unsupported guessed
ret

# Assembly calls a subroutine of its own with no frame.
.balign 64, 0xcc
subroutine:
inc %rax
ret
.balign 16, 0x90
call subroutine # expect cfa=rsp+8 ra=[cfa-8] guessed
call subroutine # expect cfa=rsp+8 ra=[cfa-8] guessed
ret

# It keeps its stack pointer in a register that the subroutine spares.
.balign 64, 0xcc
mov %rsp, %rcx
and $-32, %rsp
call subroutine
call subroutine # expect cfa=rcx+8 ra=[cfa-8] guessed
mov %rcx, %rsp
ret # expect cfa=rsp+8 ra=[cfa-8] guessed

# This one does not count on that.
.balign 64, 0xcc
mov %rsp, %rax
and $-32, %rsp
mov %rax, saved(%rip)
call subroutine
mov saved(%rip), %rax # expect unsupported guessed
mov %rax, %rsp
ret
.lcomm saved, 8

# It keeps its stack pointer in its realigned frame.
.balign 64, 0xcc
mov %rsp, %r11
and $-32, %rsp
sub $64, %rsp
mov %r11, 40(%rsp)
xor %r11d, %r11d
push %rax # expect cfa=[rsp+40]+8 ra=[cfa-8] guessed
call *%rax # expect cfa=[rsp+48]+8 ra=[cfa-8] guessed
mov 48(%rsp), %rsp
ret # expect cfa=rsp+8 ra=[cfa-8] guessed

# That word is put to another use.
.balign 64, 0xcc
mov %rsp, %r11
and $-32, %rsp
push %r11
mov %rax, (%rsp)
xor %r11d, %r11d
jmp *%rax # expect unsupported guessed

# A case of a switch can leave by what looks like a tail call, but it also joins its function.
.balign 64, 0xcc
push %rbx
test %eax, %eax
jz 1f
jmp *%rax
1: inc %eax
jmp 1b
test %ecx, %ecx # expect cfa=rsp+16 ra=[cfa-8] rbx=[cfa-16] guessed
jz 1b
jmp _start - 4096

# An interpreter's handler never returns, and has its variables at the frame pointer.
.balign 64, 0xcc
ret
.balign 16, 0xcc
mov 16(%rbp), %rsi # expect cfa=rbp+16 ra=[cfa-8] rbp=[cfa-16] rbx=lost r12=lost r13=lost r14=lost r15=lost guessed
jmp *(%rsi)

# Nothing is seen to reach this, and its way out shows where the caller's frame pointer is.
.balign 64, 0xcc
inc %eax # expect cfa=rsp+32 ra=[cfa-8] rbp=[cfa-16] rbx=lost r12=lost r13=lost r14=lost r15=lost guessed
add $16, %rsp
pop %rbp
ret

# Apart from the rest: code that has a stack of its own at that register, as Haskell's does.
.section other, "ax"
mov 8(%rbp), %rbx # expect unsupported guessed
add $16, %rbp
jmp *(%rbp)
