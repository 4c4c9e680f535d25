/* One name, and several functions. */
#include "../spin.h"

static volatile long sink;

/* The resolvers choose the second, which hands over to the first. */
FRAME void plain(long rounds)
{
    sink = rounds;
}
extern __typeof__(plain) plain_directly __attribute__((alias("plain"), visibility("hidden")));

FRAME static void fancy(long rounds)
{
    plain_directly(rounds + 1);
}

static void (*choose(void))(long)
{
    return sink < 0 ? plain : fancy;
}
void chosen(long rounds) __attribute__((ifunc("choose")));

FRAME static void lonely(long rounds)
{
    sink = -rounds;
}

FRAME static void (*helper(void))(long)
{
    return lonely;
}

FRAME static void (*ask_helper(void))(long)
{
    return helper();
}
void chosen_by_helper(long rounds) __attribute__((ifunc("ask_helper")));

static void (*volatile table[])(long) = {lonely, fancy};

static void (*look_up(void))(long)
{
    return table[sink & 1];
}
void chosen_from_table(long rounds) __attribute__((ifunc("look_up")));

/* As in glibc, the old version is a wrapper of the new. */
FRAME static void current(long rounds)
{
    sink = 2 * rounds;
}
extern __typeof__(current) new_version __attribute__((alias("current")));
__asm__(".symver new_version, versioned@@NEW");

FRAME void old_version(long rounds)
{
    current(rounds);
}
__asm__(".symver old_version, versioned@OLD");

FRAME static void twin(long rounds)
{
    sink = 3 * rounds;
}

void call_other_twin(long rounds);

void call_twins(long rounds)
{
    twin(rounds);
    call_other_twin(rounds);
}

/* The names that GCC gives to a specialized copy, and to the rest of a function that it split. */
static void rest(long rounds) __asm__("cloned.part.0");
static void clone(long rounds) __asm__("cloned.constprop.0");

FRAME static void rest(long rounds)
{
    sink = 4 * rounds;
}

FRAME static void clone(long rounds)
{
    rest(rounds);
}

void call_clone(long rounds)
{
    clone(rounds);
}
