/* narrow: a 32-bit program that spins in count_down(). */
/* flags: -m32 -nostdlib -static -fno-stack-protector */

__attribute__((noinline)) static void count_down(void)
{
    for (int i = 0; i < 200000000; i++)
        __asm__ volatile("");
}

__attribute__((force_align_arg_pointer)) void _start(void) /* NOLINT: the linker's name */
{
    count_down();
    __asm__ volatile("int $0x80" : : "a"(1), "b"(0));
}
