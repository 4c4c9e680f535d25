/* For the guide: a server that allocates a lot, and forgets to free a little. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    IMAGES = 3000,
    IMAGE_BYTES = 100000,
    METADATA_BYTES = 8000,
};

static void *volatile last;

static __attribute__((noinline)) void read_metadata(int image)
{
    char *metadata = last = calloc(1, METADATA_BYTES);
    if (image % 2)
        return;
    free(metadata);
}

static __attribute__((noinline)) unsigned resize(int image)
{
    unsigned char *pixels = last = malloc(IMAGE_BYTES);
    unsigned sum = 0;
    memset(pixels, image, IMAGE_BYTES);
    for (int i = 0; i < IMAGE_BYTES; i++)
        sum = sum * 31 + pixels[i];
    free(pixels);
    return sum;
}

int main(void)
{
    unsigned sum = 0;
    for (int image = 0; image < IMAGES; image++) {
        read_metadata(image);
        sum += resize(image);
    }
    return sum == 1;
}
