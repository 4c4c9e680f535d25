/* assembly_libraries openssl|gmp|zstd ROUNDS: runs a system library's hand-written assembly. */
#include "spin.h"

#include <dlfcn.h>
#include <err.h>
#include <string.h>

/* Every function used takes and returns words, so no headers are needed. */
typedef long (*function)(const void *, const void *, const void *, const void *, const void *);
#define CALL(name, ...) CALL_WITH(name, __VA_ARGS__, 0, 0, 0, 0, 0)
#define CALL_WITH(name, a, b, c, d, e, ...) \
    find(#name)((void *)(a), (void *)(b), (void *)(c), (void *)(d), (void *)(e))

static void *library;
static unsigned char text[4096], packed[8192];

static function find(const char *name)
{
    function found = (function)dlsym(library, name);
    if (!found)
        errx(1, "no %s", name);
    return found;
}

FRAME static void openssl(long rounds)
{
    long state[64], context = CALL(BN_CTX_new, 0), result = CALL(BN_new, 0);
    long base = CALL(BN_bin2bn, text, 100, 0), exponent = CALL(BN_bin2bn, text, 9, 0);
    long modulus = CALL(BN_bin2bn, text + 7, 128, 0);
    CALL(BN_set_bit, modulus, 0);
    for (long round = 0; round < rounds; round++) {
        CALL(SHA512_Init, state);
        CALL(SHA512_Update, state, text, 1024);
        CALL(SHA256_Init, state);
        CALL(SHA256_Update, state, text, 1024);
        CALL(SHA1_Init, state);
        CALL(SHA1_Update, state, text, 1024);
        CALL(BN_set_flags, exponent, 4); /* constant time */
        CALL(BN_mod_exp, result, base, exponent, modulus, context);
    }
}

FRAME static void gmp(long rounds)
{
    long number[2], square[2], rest[2];
    CALL(__gmpz_inits, number, square, rest, NULL);
    for (long round = 0; round < rounds; round++) {
        CALL(__gmpz_ui_pow_ui, number, 3, 100 + round * 331 % 5000);
        CALL(__gmpz_mul, square, number, number);
        CALL(__gmpz_add_ui, number, number, 12345);
        CALL(__gmpz_tdiv_r, rest, square, number);
        CALL(__gmpz_gcd, rest, square, number);
        CALL(__gmpz_get_str, packed, 10, number);
    }
}

FRAME static void zstd(long rounds)
{
    long size = CALL(ZSTD_compress, packed, sizeof(packed), text, sizeof(text), 1);
    for (long round = 0; round < rounds; round++)
        CALL(ZSTD_decompress, text, sizeof(text), packed, size);
}

FRAME int main(int argc, char **argv)
{
    static const struct {
        const char *name, *file;
        void (*run)(long rounds);
    } choices[] = {
        {"openssl", "libcrypto.so.3", openssl},
        {"gmp", "libgmp.so.10", gmp},
        {"zstd", "libzstd.so.1", zstd},
    };
    unsigned seed = 1;
    for (size_t i = 0; i < sizeof(text); i++)
        text[i] = (unsigned char)('a' + rand_r(&seed) % 5 * (i % 7));
    for (size_t i = 0; argc == 3 && i < sizeof(choices) / sizeof(*choices); i++) {
        if (strcmp(argv[1], choices[i].name) != 0)
            continue;
        library = dlopen(choices[i].file, RTLD_LAZY);
        if (!library)
            errx(1, "%s", dlerror());
        choices[i].run(strtol(argv[2], NULL, 10));
        return 0;
    }
    return 2;
}
