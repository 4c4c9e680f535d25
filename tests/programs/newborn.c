/* newborn: sleeps, then exits and leaves behind children that are still waiting for their CPU. */
#include "spin.h"

#include <sched.h>
#include <unistd.h>

FRAME int main(void)
{
    usleep(300000);
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    sched_setaffinity(0, sizeof(one), &one);
    for (int i = 0; i < 20; i++) {
        if (fork() == 0) {
            spin(0.01);
            break;
        }
    }
    _exit(0);
}
