#include "sampler/waits.h"

#include <errno.h>
#include <glib.h>
#include <signal.h>

#define MAX_HELD_WAITS 32768
/* Longer than a record stays in a ring, or a deferred stack waits for its table. */
#define PARTNER_WAIT_NS 120000000000ULL

struct wait {
    struct wait_end_record end; /* its tid and start_ns are the key */
    struct sample_record *sample;
    bool deferred;
    uint64_t overdue_since_ns; /* of a half: 0 while its thread may still be in this wait */
};

struct site {
    GPtrArray *waits; /* whole, and held back */
    uint64_t passed_over_ns;
    struct wait *last; /* already passed on: takes the time that no later wait can */
};

struct waits {
    wait_sink sink;
    void *context;
    GHashTable *halves; /* waits that lack their stack or their end */
    GHashTable *sites;
    size_t held;
    uint64_t now_ns; /* the latest start of a wait */
};

static guint hash_wait(const void *key)
{
    const struct wait *wait = key;
    return (guint)wait->end.start_ns ^ wait->end.tid;
}

static gboolean equal_waits(const void *a, const void *b)
{
    const struct wait *left = a, *right = b;
    return left->end.tid == right->end.tid && left->end.start_ns == right->end.start_ns;
}

static void free_wait(void *data)
{
    struct wait *wait = data;
    g_free(wait->sample);
    g_free(wait);
}

static void free_site(void *data)
{
    struct site *site = data;
    g_ptr_array_unref(site->waits);
    g_clear_pointer(&site->last, free_wait);
    g_free(site);
}

struct waits *waits_new(wait_sink sink, void *context)
{
    struct waits *waits = g_new(struct waits, 1);
    *waits = (struct waits){sink,
                            context,
                            g_hash_table_new_full(hash_wait, equal_waits, free_wait, NULL),
                            g_hash_table_new_full(NULL, NULL, NULL, free_site),
                            0,
                            0};
    return waits;
}

void waits_free(struct waits *waits)
{
    g_hash_table_unref(waits->halves);
    g_hash_table_unref(waits->sites);
    g_free(waits);
}

static void *site_key(uint32_t tid, size_t site)
{
    return GSIZE_TO_POINTER((size_t)tid * WAIT_SITES + site);
}

static struct site *site_of(struct waits *waits, const struct wait_end_record *end)
{
    void *key = site_key(end->tid, end->site);
    struct site *site = g_hash_table_lookup(waits->sites, key);
    if (!site) {
        site = g_new0(struct site, 1);
        site->waits = g_ptr_array_new_with_free_func(free_wait);
        g_hash_table_insert(waits->sites, key, site);
    }
    return site;
}

static double length_ns(const struct wait *wait)
{
    return (double)MAX(wait->end.blocked_ns + wait->end.runnable_ns, 1);
}

/* Its estimate of the time passed over. Where every wait was sure to be walked, they share alike.
 */
static double claim(const struct wait *wait)
{
    return length_ns(wait) * (wait->end.scale - 1) + 1;
}

/* A wait has two parts with one stack: until the thread is woken, and until it gets a CPU. */
static void pass_on(const struct waits *waits, const struct wait *wait, double weight_ns)
{
    struct sample_header header = wait->sample->header;
    header.weight = (uint64_t)(weight_ns * (double)wait->end.blocked_ns / length_ns(wait));
    if (header.weight)
        waits->sink(wait->sample, header, wait->deferred, waits->context);
    header.state = THREAD_RUNNABLE;
    header.time_ns = wait->end.woken_ns;
    header.weight = wait->end.runnable_ns ? (uint64_t)weight_ns - header.weight : 0;
    if (header.weight)
        waits->sink(wait->sample, header, wait->deferred, waits->context);
}

/* True if the site has been quiet for a whole batch, and can go. */
static gboolean flush_site(void *key G_GNUC_UNUSED, void *value, void *waits)
{
    struct site *site = value;
    guint count = site->waits->len;
    if (!count) {
        if (site->last && site->passed_over_ns)
            pass_on(waits, site->last, (double)site->passed_over_ns);
        return true;
    }

    double claims = 0;
    for (guint i = 0; i < count; i++)
        claims += claim(site->waits->pdata[i]);
    for (guint i = 0; i < count; i++) {
        const struct wait *wait = site->waits->pdata[i];
        pass_on(waits, wait, length_ns(wait) + (double)site->passed_over_ns * claim(wait) / claims);
    }
    site->passed_over_ns = 0;
    g_clear_pointer(&site->last, free_wait);
    site->last = g_ptr_array_steal_index(site->waits, count - 1);
    g_ptr_array_set_size(site->waits, 0);
    return false;
}

/* A thread may wait for days, but not once it has ended a later wait, or has itself ended. */
static bool is_over(const struct waits *waits, const struct wait *half)
{
    uint32_t tid = half->end.tid;
    /* All threads outside our PID namespace have the ID 0. */
    for (size_t i = 0; tid && i < WAIT_SITES; i++) {
        const struct site *site = g_hash_table_lookup(waits->sites, site_key(tid, i));
        if (site && site->last && site->last->end.start_ns > half->end.start_ns)
            return true;
    }
    return !half->sample || (kill((pid_t)tid, 0) != 0 && errno == ESRCH);
}

/* Its partner was lost to a full ring, or its thread ran while a sweep copied its stack. */
static gboolean is_orphan(void *key, void *value G_GNUC_UNUSED, void *context)
{
    const struct waits *waits = context;
    struct wait *half = key;
    if (!half->overdue_since_ns && is_over(waits, half))
        half->overdue_since_ns = waits->now_ns;
    return half->overdue_since_ns && waits->now_ns - half->overdue_since_ns > PARTNER_WAIT_NS;
}

void waits_flush(struct waits *waits)
{
    g_hash_table_foreach_remove(waits->sites, flush_site, waits);
    g_hash_table_foreach_remove(waits->halves, is_orphan, waits);
    waits->held = 0;
}

/* Takes @half's sample. */
static void add_half(struct waits *waits, struct wait half)
{
    waits->now_ns = MAX(waits->now_ns, half.end.start_ns);
    struct wait *other = g_hash_table_lookup(waits->halves, &half);
    if (!other || !other->sample == !half.sample) {
        g_hash_table_add(waits->halves, g_memdup2(&half, sizeof(half)));
        return;
    }
    g_hash_table_steal(waits->halves, other);
    if (half.sample)
        *other = (struct wait){other->end, half.sample, half.deferred, 0};
    else
        other->end = half.end;

    struct site *site = site_of(waits, &other->end);
    site->passed_over_ns += other->end.passed_over_ns;
    g_ptr_array_add(site->waits, other);
    if (++waits->held == MAX_HELD_WAITS)
        waits_flush(waits);
}

void waits_add_stack(struct waits *waits, const struct sample_record *sample, bool deferred)
{
    const struct sample_header *header = &sample->header;
    add_half(waits, (struct wait){.end = {.tid = header->tid, .start_ns = header->time_ns},
                                  .sample = g_memdup2(sample, sample_bytes(header)),
                                  .deferred = deferred});
}

void waits_add_end(struct waits *waits, const struct wait_end_record *end)
{
    if (end->start_ns)
        add_half(waits, (struct wait){.end = *end});
    else
        site_of(waits, end)->passed_over_ns += end->passed_over_ns;
}
