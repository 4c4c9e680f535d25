#include "probes/sites.h"

#include "probes/cheap_place.h"
#include "probes/usdt.h"

/* The placing of one function's probes. */
struct placement {
    struct code *code;
    GArray *bodies; /* struct body */
    GArray *sites;
    bool has_marks;
};

static bool add_probe(struct placement *placement, const struct operation *operation,
                      union probe_cookie cookie, GError **error)
{
    return site_add(placement->sites, placement->code, operation, cookie) ||
           fail(error, "counting its calls needs a breakpoint on an instruction that the kernel "
                       "cannot probe");
}

/* The body whose counting probe is hit next by whatever goes to @elf_vaddr, or NULL. */
static const struct body *body_entered(const struct placement *placement, uint64_t elf_vaddr)
{
    for (guint i = 0; i < placement->bodies->len; i++) {
        const struct body *body = &g_array_index(placement->bodies, struct body, i);
        if (elf_vaddr >= body->entry.elf_vaddr && elf_vaddr <= body->counted_vaddr)
            return body;
    }
    return NULL;
}

/*
 * A jump to an entry goes on with the same call. So does a call from one version or implementation
 * to another, but a call that involves a clone, or a body and itself, is recursion.
 */
static bool continues_call(const struct body *from, const struct operation *jump,
                           const struct body *to)
{
    return to && (jump->flow != FLOW_CALL ||
                  (to != from && !from->entry.is_clone && !to->entry.is_clone));
}

static bool mark_jump(struct placement *placement, const struct body *body,
                      const struct operation *jump, const GArray *destinations, GError **error)
{
    bool continues = false;
    for (guint i = 0; i < destinations->len; i++)
        continues |= continues_call(
            body, jump, body_entered(placement, g_array_index(destinations, uint64_t, i)));
    if (!continues)
        return true;

    placement->has_marks = true;
    for (guint i = 0; i < destinations->len; i++) {
        uint64_t destination = g_array_index(destinations, uint64_t, i);
        const struct operation *next =
            first_stop(body_entered(placement, destination) ?: body, destination);
        if (next && next->flow != FLOW_TRAP &&
            !add_probe(placement, next, (union probe_cookie){.roles = PROBE_TAKES_MARK}, error))
            return false;
    }
    return add_probe(
        placement, jump,
        (union probe_cookie){.roles = PROBE_LEAVES_MARK, .pushed_bytes = jump->pushed_bytes},
        error);
}

static bool mark_jumps(struct placement *placement, const struct body *body, GError **error)
{
    for (guint i = 0; i < body->operations->len; i++) {
        const struct operation *operation = operation_in(body, i);
        if (operation->flow < FLOW_CALL || operation->flow > FLOW_JUMP)
            continue;
        g_autoptr(GArray) destinations = destinations_of(placement->code, body, operation);
        if (!mark_jump(placement, body, operation, destinations, error))
            return false;
    }
    return true;
}

/* A mark is left for the entry's stack pointer, so it is taken only there. */
static bool count_calls(struct placement *placement, const struct body *body, GError **error)
{
    union probe_cookie cookie = {.roles = PROBE_COUNTS};
    const struct operation *counted =
        placement->has_marks ? operation_at(body, body->counted_vaddr)
                             : cheap_place(placement->code, body, (struct needs){0}, &cookie);
    return add_probe(placement, counted, cookie, error);
}

static bool place_function(struct code *code, const char *name, GArray *sites, GError **error)
{
    g_autoptr(GArray) entries = entry_points_find(code, name, error);
    if (!entries)
        return false;
    g_autoptr(GArray) bodies = g_array_new(false, true, sizeof(struct body));
    g_array_set_clear_func(bodies, (GDestroyNotify)body_clear);
    struct placement placement = {code, bodies, sites, false};
    for (guint i = 0; i < entries->len; i++) {
        struct body *body = &g_array_index(g_array_set_size(bodies, i + 1), struct body, i);
        body_read(code, g_array_index(entries, struct entry_point, i), body);
        const struct operation *counted = first_stop(body, body->entry.elf_vaddr);
        body->counted_vaddr = counted ? counted->elf_vaddr : 0;
    }
    for (guint i = 0; i < bodies->len; i++)
        if (!mark_jumps(&placement, &g_array_index(bodies, struct body, i), error))
            return false;
    for (guint i = 0; i < bodies->len; i++)
        if (!count_calls(&placement, &g_array_index(bodies, struct body, i), error))
            return false;
    return true;
}

GArray *sites_find(Elf *elf, char **functions, GError **error)
{
    autoptr(code) code = code_open(elf, error);
    if (!code)
        return NULL;
    g_autoptr(GArray) sites = g_array_new(false, false, sizeof(struct probe_site));
    for (; *functions; functions++) {
        bool is_usdt = g_str_has_prefix(*functions, USDT_MARK);
        const char *name = *functions + (is_usdt ? strlen(USDT_MARK) : 0);
        if (!(is_usdt ? usdt_place : place_function)(code, name, sites, error)) {
            g_prefix_error(error, "%s: ", name);
            return NULL;
        }
    }
    return g_steal_pointer(&sites);
}
