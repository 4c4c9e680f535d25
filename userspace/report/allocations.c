#include "report/allocations.h"

#define WRAPPERS                                                                              \
    "^(operator new|(\\S+ )?(std|__gnu_cxx)::|<*(alloc|core|std|hashbrown)::|__r(ust|dl|g)_|" \
    "__rustc|_*(GI_+)?strn?dup$|(x|g_)(malloc|calloc|realloc|strdup))"

int64_t heap_interval_of(const struct profile *profile)
{
    return g_str_equal(profile_string(profile, profile->other_period_type.type), "space")
               ? MAX(profile->other_period, 0)
               : 0;
}

static void *compile_wrappers(void *unused G_GNUC_UNUSED)
{
    return g_regex_new(WRAPPERS, G_REGEX_RAW | G_REGEX_OPTIMIZE, 0, NULL);
}

bool passes_allocation_on(const char *name, bool is_leaf)
{
    static const char *const entries[] = {"alloc", "memalign", "mmap", "mremap", "_new"};
    static GOnce wrappers = G_ONCE_INIT;
    for (size_t i = 0; is_leaf && i < G_N_ELEMENTS(entries); i++)
        if (strstr(name, entries[i]))
            return true;
    return g_regex_match(g_once(&wrappers, compile_wrappers, NULL), name, 0, NULL);
}
