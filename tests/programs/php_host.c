/*
 * A program that embeds libphp.
 *
 *     php_host LIBRARY run SCRIPT ARGUMENT...  runs a script in a second thread
 *     php_host LIBRARY forge                   forges the interpreter's structures
 *
 * Its other threads are busy in the library too, but run no PHP.
 */
/* flags: -I. */
#include "tables/runtimes/php/layout.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <time.h>
#include <unistd.h>

#define CALL(name, type, ...) ((type(*)())dlsym(library, name))(__VA_ARGS__)

static void *library;

static void spin_in_library(double seconds)
{
    static char text[100000];
    for (clock_t end = clock() + (clock_t)(seconds * CLOCKS_PER_SEC); clock() < end;)
        CALL("zend_hash_func", long, text, sizeof(text));
}

static void *stand_by(void *unused)
{
    prctl(PR_SET_NAME, "bystander");
    spin_in_library(1e6);
    return unused;
}

static void *run_script(void *arguments)
{
    char **argv = arguments;
    int argc = 0;
    while (argv[argc])
        argc++;
    uint64_t handle[64];
    prctl(PR_SET_NAME, "script");
    CALL("php_embed_init", int, argc, argv);
    CALL("zend_stream_init_filename", void, handle, argv[0]);
    CALL("php_execute_script", bool, handle);
    _exit(0);
}

static void put(void *structure, size_t offset, uintptr_t value)
{
    memcpy((char *)structure + offset, &value, sizeof(value));
}

static uintptr_t forge_string(const char *text, uint64_t length)
{
    char *string = calloc(1, 2048);
    put(string, PHP_STRING_TYPE, PHP_TYPE_STRING);
    put(string, PHP_STRING_HASH, (uintptr_t)CALL("zend_hash_func", long, text, strlen(text)));
    put(string, PHP_STRING_LENGTH, length);
    memcpy(string + PHP_STRING_TEXT, text, strlen(text) + 1);
    return (uintptr_t)string;
}

static void forge(void)
{
    struct php_offsets at = {0};
#define X(api, major, minor, ...) \
    if (major == 8 && minor == 2) \
        at = (struct php_offsets){__VA_ARGS__};
    PHP_VERSIONS(X)

    static uint64_t frame[8], function[32], garbage[32] = {0xff};
    prctl(PR_SET_NAME, "forger");
    put(function, PHP_FUNCTION_TYPE, PHP_USER_FUNCTION);
    put(function, PHP_FUNCTION_NAME, forge_string("forgery", UINT32_MAX));
    put(function, at.function_file, forge_string("forged.php", 10));
    put(function, at.function_op_count, UINT32_MAX);
    put(frame, PHP_FRAME_FUNCTION, (uintptr_t)function);
    put(dlsym(library, "executor_globals"), at.globals_frame, (uintptr_t)frame);

    static uint64_t bad_frame[8];
    put(bad_frame, PHP_FRAME_FUNCTION, (uintptr_t)garbage);
    const uintptr_t callers[] = {0, (uintptr_t)frame, 8, (uintptr_t)bad_frame};
    for (size_t i = 0; i < sizeof(callers) / sizeof(*callers); i++) {
        put(frame, PHP_FRAME_CALLER, callers[i]);
        spin_in_library(0.1);
    }
}

int main(int argc, char **argv)
{
    library = argc > 2 ? dlopen(argv[1], RTLD_NOW | RTLD_GLOBAL) : NULL;
    if (!library)
        return 2;
    if (strcmp(argv[2], "forge") == 0) {
        forge();
        return 0;
    }
    /* A later thread's stack is below an earlier one's. */
    pthread_t thread;
    pthread_create(&thread, NULL, stand_by, NULL);
    pthread_create(&thread, NULL, run_script, argv + 3);
    pthread_create(&thread, NULL, stand_by, NULL);
    stand_by(NULL);
}
