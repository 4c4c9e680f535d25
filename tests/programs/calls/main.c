/* calls N: calls each function of libcalls.so, and three of libc's, N times from call_all(). */
#include "../spin.h"

#include <string.h>

/* Each goes round @rounds times, or as deep. */
typedef void function(long rounds);
function loops, loops_twice, loops_when_cold, loops_by_table, recurses, ping, starts_oddly, chosen,
    chosen_by_helper, versioned, old_versioned, call_twins, call_clone;
__asm__(".symver old_versioned, versioned@OLD");

FRAME static void call_all(void)
{
    loops(5);
    loops_twice(5);
    loops_when_cold(5);
    loops_by_table(5);
    recurses(5);
    ping(5);
    starts_oddly(5);
    chosen(5);
    chosen_by_helper(5);
    versioned(5);
    old_versioned(5);
    call_twins(5);
    call_clone(5);
    static char from[100], to[100];
    memset(from, 'a', sizeof(from) - 1);
    memcpy(to, from, sizeof(to));
    if (strlen(to) != sizeof(to) - 1)
        abort();
}

int main(int argc, char **argv)
{
    for (long left = strtol(argv[argc - 1], NULL, 10); left > 0; left--)
        call_all();
    return 0;
}
