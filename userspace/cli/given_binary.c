#include "cli/given_binary.h"

#include "binaries/guarded.h"
#include "cli/symbol_options.h"
#include "report/display_names.h"

struct binary *given_binary_load(struct binary_store *store, const char *path, GError **error)
{
    guardedfd int fd = guarded_open(NULL, path, 0);
    if (fd >= 0)
        return binary_load_fd(store, fd, path, error);
    if (errno == EINVAL)
        error_set(error, UNSPOOL_ERROR_FAILED, "%s: not a regular file", path);
    else
        error_set_errno(error, "cannot open %s", path);
    return NULL;
}

struct binary *given_binary_load_from(const struct profile *profile, const char *path,
                                      GError **error)
{
    autoptr(binary_store) store = binary_store_open(symbol_options.cache_dir);
    autoptr(binary) binary = given_binary_load(store, path, error);
    if (!binary)
        return NULL;
    const char *build_id = binary_build_id(binary), *namesakes = "";
    for (uint32_t i = 0; *build_id && i < profile->mappings->len; i++) {
        const struct profile_mapping *mapping = profile_mapping(profile, i);
        if (g_str_equal(profile_string(profile, mapping->build_id), build_id))
            return g_steal_pointer(&binary);
        if (g_str_equal(name_of_file(profile_string(profile, mapping->path)), name_of_file(path)))
            namesakes = profile_string(profile, mapping->build_id);
    }
    if (!*build_id)
        error_set(error, UNSPOOL_ERROR_FAILED,
                  "%s has no build ID to show that it is the file that ran; link it with "
                  "-Wl,--build-id and record again",
                  path);
    else
        error_set(error, UNSPOOL_ERROR_FAILED,
                  "%s is not the build that was recorded: its build ID is %s, and the capture %s%s",
                  path, build_id, *namesakes ? "has " : "has no such binary", namesakes);
    return NULL;
}
