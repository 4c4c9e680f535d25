/* The first container of every pod, which only holds its namespaces. */
#include <unistd.h>

int main(void)
{
    for (;;)
        pause();
}
