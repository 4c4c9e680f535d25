#include "binaries/load_result.h"

void load_result_clear(struct load_result *result)
{
    g_clear_pointer(&result->binary, binary_unref);
    g_clear_error(&result->error);
    result->met_shortage = false;
}

void load_result_blame(struct load_result *result, const GError *shortage)
{
    if (!shortage || result->binary)
        return;
    g_clear_error(&result->error);
    result->error = g_error_copy(shortage);
    result->met_shortage = true;
}

enum code_state load_result_state(const struct load_result *result)
{
    if (result->binary)
        return CODE_HAS_TABLE;
    if (result->met_shortage)
        return CODE_PENDING;
    if (g_error_matches(result->error, UNSPOOL_ERROR, UNSPOOL_ERROR_GONE))
        return CODE_FILE_GONE;
    if (g_error_matches(result->error, UNSPOOL_ERROR, UNSPOOL_ERROR_NOT_ELF))
        return CODE_GENERATED;
    return CODE_BAD_BINARY;
}
