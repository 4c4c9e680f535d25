#include "base/error.h"

#include "base/shortage_note.h"

#include <errno.h>

GQuark unspool_error_quark(void)
{
    return g_quark_from_static_string("unspool-error");
}

void error_set(GError **error, enum unspool_error code, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_propagate_error(error, g_error_new_valist(UNSPOOL_ERROR, (int)code, format, arguments));
    va_end(arguments);
}

void error_set_errno(GError **error, const char *format, ...)
{
    int cause = errno;
    shortage_note(shortage_of_errno(cause));
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *context = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    g_set_error(error, G_FILE_ERROR, (int)g_file_error_from_errno(cause), "%s: %s", context,
                g_strerror(cause));
    errno = cause;
}
