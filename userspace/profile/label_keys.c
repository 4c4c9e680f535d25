#include "profile/label_keys.h"

#include <string.h>

static const struct label_info known[LABEL_KEY_COUNT] = {
#define X(id, name, traits, stand_in, ...) \
    [LABEL_##id] = {name, traits, LABEL_##stand_in, __VA_ARGS__},
    LABEL_KEYS(X)
#undef X
};

const struct label_info *label_info(uint32_t key)
{
    return &known[key < LABEL_KEY_COUNT ? key : LABEL_NONE];
}

enum label_key label_key_named(const char *name)
{
    for (enum label_key key = LABEL_NONE + 1; key < LABEL_KEY_COUNT; key++)
        if (strcmp(name, known[key].name) == 0)
            return key;
    return LABEL_NONE;
}
