/*
 * USDT probes and C++ names. For each line of input that is "?", it passes the guarded probe once
 * and prints its semaphore. For any other, it and a new child each call everything CALLS times.
 */
#define _SDT_HAS_SEMAPHORES 1
#include <cstdio>
#include <cstdlib>
#include <sys/sdt.h>
#include <sys/wait.h>
#include <unistd.h>

#define KEPT __attribute__((noipa))

volatile unsigned short shop_order__placed_semaphore __attribute__((section(".probes")));
volatile unsigned short shop_guarded_semaphore __attribute__((section(".probes")));
static volatile long sum;

namespace shop
{
struct Cart {
    KEPT void add(int count)
    {
        sum += count;
    }
    KEPT void add(const char *name)
    {
        sum += *name;
    }
    KEPT void add_all()
    {
        sum += 2;
    }
};

KEPT void total(int count)
{
    sum += count;
}

KEPT void total(double price)
{
    sum += (long)price;
}
} // namespace shop

KEPT void place_order()
{
    STAP_PROBE(shop, order__placed);
}

KEPT void place_again()
{
    STAP_PROBE1(shop, order__placed, sum);
}

KEPT void behind_semaphore()
{
    if (shop_guarded_semaphore)
        STAP_PROBE(shop, guarded);
}

static void call_everything(int calls)
{
    shop::Cart cart;
    for (int i = 0; i < calls; i++) {
        place_order(), place_again(), behind_semaphore();
        cart.add(1), cart.add("tea"), cart.add_all(), shop::total(1), shop::total(1.5);
    }
}

int main(int, char **argv)
{
    dprintf(STDOUT_FILENO, "ready\n");
    for (char line[8]; fgets(line, sizeof(line), stdin);) {
        if (*line == '?') {
            behind_semaphore();
            dprintf(STDOUT_FILENO, "%d\n", shop_guarded_semaphore);
            continue;
        }
        bool is_child = fork() == 0;
        call_everything(atoi(argv[1]));
        if (is_child)
            _exit(0);
        wait(NULL);
    }
}
