/*
 * generated_code STEP...: a tiny JIT runtime, which takes these steps in order.
 *
 *     name=TEXT     appends a line for its one generated function to its perf map
 *     user=UID      opens its perf map for good, and then becomes that user
 *     spin=SECONDS  spins under main > the generated function > called_back
 *     sh=COMMAND    runs it, with the map's path in $MAP
 */
#include "spin.h"

#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

/* Pushes a frame record, calls its first argument and returns. */
#ifdef __x86_64__
static const uint8_t code[] = {0x55, 0x48, 0x89, 0xe5, 0xff, 0xd7, 0x5d, 0xc3};
#else
static const uint32_t code[] = {0xa9bf7bfd, 0x910003fd, 0xd63f0000, 0xa8c17bfd, 0xd65f03c0};
#endif

static double seconds;

FRAME static void called_back(void)
{
    spin(seconds);
}

FRAME int main(int argc, char **argv)
{
    char *page = mmap(NULL, sizeof(code), PROT_READ | PROT_WRITE | PROT_EXEC,
                      MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memcpy(page, code, sizeof(code));
    __builtin___clear_cache(page, page + sizeof(code));

    char path[64], range[64];
    snprintf(path, sizeof(path), "/tmp/perf-%d.map", getpid());
    snprintf(range, sizeof(range), "%lx %zx", (unsigned long)page, sizeof(code));
    setenv("MAP", path, 1);

    for (int i = 1; i < argc; i++) {
        const char *value = strchr(argv[i], '=') + 1;
        seconds = strtod(value, NULL);
        if (strncmp(argv[i], "name=", 5) == 0) {
            FILE *map = fopen(path, "a");
            fprintf(map, "%s %s\n", range, value);
            fclose(map);
        } else if (strncmp(argv[i], "user=", 5) == 0) {
            if (!fopen(path, "a") || setuid((uid_t)strtoul(value, NULL, 10)) != 0)
                return 1;
        } else if (strncmp(argv[i], "spin=", 5) == 0) {
            ((void (*)(void (*)(void)))page)(called_back);
        } else if (system(value) != 0) {
            return 1;
        }
    }
    return 0;
}
