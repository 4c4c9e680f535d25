/* The native methods of Stacks.java. */
#include <jni.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

static volatile unsigned sink;

static __attribute__((noinline)) void native_spin(void)
{
    for (int i = 0; i < 100000; i++)
        sink++;
}

static __attribute__((noinline)) void native_relay(JNIEnv *jni, jobject callback)
{
    jmethodID run = (*jni)->GetMethodID(jni, (*jni)->GetObjectClass(jni, callback), "run", "()V");
    (*jni)->CallVoidMethod(jni, callback, run);
    sink++;
}

JNIEXPORT void Java_Stacks_throughC(JNIEnv *jni, jclass class, jobject callback)
{
    native_relay(jni, callback);
    sink++;
}

/* Its rule for the caller's stack pointer is one that no table can hold. */
static __attribute__((noinline)) void spin_without_rules(void)
{
    __asm__ volatile(".cfi_escape 0x0f, 3, 0x30, 0x30, 0x1b");
    for (int i = 0; i < 100000; i++)
        sink++;
}

JNIEXPORT void Java_Stacks_spinInC(JNIEnv *jni, jclass class, jboolean has_rules)
{
    if (has_rules)
        native_spin();
    else
        spin_without_rules();
    sink++;
}

/* Spins while some of @words are replaced by others of them, or by numbers. */
static __attribute__((noinline)) void spin_with_damage(volatile uint64_t *words, size_t count)
{
    size_t places[4];
    uint64_t saved[4];
    for (int i = 0; i < 4; i++) {
        saved[i] = words[places[i] = random() % count];
        uint64_t forgeries[] = {words[random() % count], random(), -1, (uint64_t)words};
        words[places[i]] = forgeries[random() % 4];
    }
    native_spin();
    for (int i = 3; i >= 0; i--)
        words[places[i]] = saved[i];
}

/* A jmethodID points to a Method, whose second word leads to a ConstMethod. */
JNIEXPORT void Java_Stacks_forgeInC(JNIEnv *jni, jclass class, jobject victim)
{
    uint64_t **method = *(uint64_t ***)(*jni)->FromReflectedMethod(jni, victim);
    for (int i = 0; i < 50; i++) {
        spin_with_damage(method[1], 8);
        spin_with_damage(__builtin_dwarf_cfa(), 64);
    }
}
