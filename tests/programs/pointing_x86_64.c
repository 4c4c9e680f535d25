/* pointing FILE: blocks in generated code, with a pointer into FILE, untouched, on top of its
 * stack. */
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

int main(int argc, char **argv)
{
    /* push %rdi; 1: mov $34 (pause), %eax; syscall; jmp 1b */
    static const unsigned char pause_code[] = {0x57, 0xb8, 34, 0, 0, 0, 0x0f, 0x05, 0xeb, 0xf7};
    int fd = open(argv[argc - 1], O_RDWR | O_CREAT | O_EXCL, 0600);
    if (fd < 0 || unlink(argv[argc - 1]) || ftruncate(fd, 1 << 20))
        return 1;
    char *data = mmap(NULL, 1 << 20, PROT_READ, MAP_SHARED, fd, 0);
    void *code =
        mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memcpy(code, pause_code, sizeof(pause_code));
    puts("ready");
    fflush(stdout);
    ((void (*)(char *))code)(data + 8192 + 64);
    return 0;
}
