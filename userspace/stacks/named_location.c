#include "stacks/named_location.h"

#include <string.h>
#include <xxhash.h>

uint64_t named_location_pseudo_address(const char *function_name)
{
    /* Above every real offset, and with room for an offset into the function. */
    return (XXH3_64bits(function_name, strlen(function_name)) >> 2 | 1ULL << 62) & ~0xffffULL;
}

static uint32_t add(struct profile *profile, uint32_t mapping, uint64_t address,
                    const struct profile_function *function)
{
    uint32_t location = profile_add_location(profile, mapping, address, false);
    struct profile_line line = {.function = profile_add_function(profile, function)};
    if (profile_location(profile, location)->line_count == 0)
        profile_set_lines(profile, location, &line, 1);
    return location;
}

uint32_t named_location_add(struct profile *profile, uint32_t mapping, uint64_t address,
                            const char *function_name)
{
    string_id name = profile_intern(profile, function_name);
    struct profile_function function = {.name = name, .system_name = name};
    return add(profile, mapping, address, &function);
}

uint32_t named_location_add_unknown(struct profile *profile, uint32_t mapping,
                                    const char *placeholder)
{
    struct profile_function function = {.name = profile_intern(profile, placeholder)};
    return add(profile, mapping, named_location_pseudo_address(placeholder), &function);
}
