// inlined [SECONDS]: spins under main > shapes::Box<int>::fill > [middle > inner, both inlined].
// Compiled a second time with -DSECOND_UNIT, it adds a unit that shares its types and templates.
#include <time.h>

#define INLINED inline __attribute__((always_inline))
#define KEPT __attribute__((noinline))

extern "C" double atof(const char *);
extern "C" void abort() __attribute__((noreturn));

namespace shapes
{
template <typename Item> struct Box {
    volatile Item items[64];

    INLINED void inner(int index)
    {
        items[index % 64] = items[(index + 7) % 64] ^ index; // the hot line
    }

    INLINED void middle(int rounds)
    {
        for (int i = 0; i < rounds; i++)
            inner(i); // the call of inner
    }

    KEPT void fill(int rounds)
    {
        if (__builtin_expect(rounds < 0, 0))
            abort();
        middle(rounds); // the call of middle
    }
};
} // namespace shapes

template <typename Work> KEPT static void repeat(double seconds, Work work)
{
    while (clock() < seconds * CLOCKS_PER_SEC)
        work();
}

#ifdef SECOND_UNIT
void second_unit(double seconds)
{
    shapes::Box<int> same = {};
    shapes::Box<long> other = {};
    repeat(seconds, [&] { same.fill(1), other.middle(99), other.fill(2); });
}
#else
void second_unit(double seconds) __attribute__((weak));

int main(int argc, char **argv)
{
    struct Local {
        KEPT static void work(shapes::Box<int> &box, int rounds)
        {
            box.fill(rounds);
            box.inner(rounds);
        }
    };
    shapes::Box<int> box = {};
    repeat(argc > 1 ? atof(argv[1]) : 0.2, [&] { Local::work(box, argc * 500000); });
    if (second_unit)
        second_unit(argc);
    return 0;
}
#endif
