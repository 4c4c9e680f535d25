/* chain [SECONDS]: spins under main > outer > middle > inner. */
#include "spin.h"

FRAME static void inner(double seconds)
{
    spin(seconds);
}

FRAME static void middle(double seconds)
{
    inner(seconds);
}

FRAME static void outer(double seconds)
{
    middle(seconds);
}

FRAME int main(int argc, char **argv)
{
    outer(seconds_argument(argc, argv));
    return 0;
}
