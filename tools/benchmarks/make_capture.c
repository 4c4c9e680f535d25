/*
 * Usage: make_capture SAMPLES STACKS SEED merged|timeline > CAPTURE
 *
 * Makes up a profile of a busy machine, and says how fast its samples were added. As in the
 * collector, each sample's stack and labels are looked up, and each distinct stack's locations
 * once. SEED changes only how often each stack is sampled.
 */
#include "profile/capture.h"
#include "profile/labels.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define PERIOD_NS 1003009
#define START_NS INT64_C(1800000000000000000)
#define CPUS 16
#define PROCESSES 40
#define THREADS 4
#define MAX_DEPTH 60
#define CALL_SITES 4
#define FUNCTION_BYTES 256

struct made_stack {
    uint32_t process, thread, depth;
    uint32_t addresses[MAX_DEPTH]; /* outermost first */
    uint32_t locations[MAX_DEPTH];
    bool resolved;
};

/* Each stack branches off an earlier one, so that they share their outer frames as real ones do. */
static struct made_stack *make_stacks(uint32_t count, uint32_t functions)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    struct made_stack *stacks = g_new0(struct made_stack, count);
    for (uint32_t i = 0; i < count; i++) {
        struct made_stack *stack = &stacks[i];
        uint32_t kept = 0;
        stack->process = i;
        if (i >= PROCESSES) {
            *stack = stacks[g_rand_int(random) % i];
            kept = (uint32_t)(stack->depth * sqrt(g_rand_double(random)));
        }
        stack->thread = g_rand_int(random) % THREADS;
        stack->depth = kept + 4 + g_rand_int(random) % 16;
        stack->depth = MIN(stack->depth, MAX_DEPTH);
        for (uint32_t j = kept; j < stack->depth; j++)
            stack->addresses[j] = g_rand_int(random) % functions * FUNCTION_BYTES +
                                  g_rand_int(random) % CALL_SITES * 16;
    }
    return stacks;
}

static void add_sample(struct profile *profile, struct made_stack *stack, char **names,
                       int64_t time_ns)
{
    if (!stack->resolved)
        for (uint32_t i = 0; i < stack->depth; i++)
            stack->locations[i] =
                profile_add_location(profile, 0, stack->addresses[stack->depth - 1 - i], false);
    stack->resolved = true;
    struct label labels[] = {
        label_of_text(LABEL_PROCESS, profile_intern(profile, names[stack->process])),
        label_of_text(LABEL_THREAD, profile_intern(profile, names[stack->thread])),
        label_of_text(LABEL_CGROUP, profile_intern(profile, "/system.slice/made-up.service")),
        label_of_number(LABEL_PID, 1000 + stack->process * THREADS, 0),
        label_of_number(LABEL_TID, 1000 + stack->process * THREADS + stack->thread, 0),
    };
    struct profile_sample sample = {.stack =
                                        profile_add_stack(profile, stack->locations, stack->depth),
                                    .count = 1,
                                    .weight = PERIOD_NS,
                                    .time_ns = time_ns};
    labels_assign(profile, &sample, labels, G_N_ELEMENTS(labels));
    profile_add_sample(profile, &sample);
    profile->totals.stops[STOP_COMPLETE]++;
}

static uint32_t add_function(struct profile *profile, uint32_t number)
{
    g_autofree char *name =
        g_strdup_printf("module%u::Class%u<std::string>::method%u(int, char const*)", number / 500,
                        number / 20, number);
    string_id id = profile_intern(profile, name);
    return profile_add_function(
        profile, &(struct profile_function){id, id, profile_intern(profile, "a.cc"), 0});
}

static void name_locations(struct profile *profile)
{
    for (uint32_t i = 0; i < profile->locations->len; i++) {
        uint32_t address = (uint32_t)profile_location(profile, i)->address;
        uint32_t function = address / FUNCTION_BYTES;
        struct profile_line lines[] = {{add_function(profile, function % 997), 1},
                                       {add_function(profile, function), 1 + address % 100}};
        bool inlines = address % FUNCTION_BYTES == 0;
        profile_set_lines(profile, i, inlines ? lines : lines + 1, inlines ? 2 : 1);
    }
}

int main(int argc, char **argv)
{
    if (argc != 5)
        return 2;
    uint32_t samples = (uint32_t)strtoul(argv[1], NULL, 10),
             count = (uint32_t)strtoul(argv[2], NULL, 10);
    g_autoptr(GRand) random = g_rand_new_with_seed((uint32_t)strtoul(argv[3], NULL, 10));
    bool timeline = g_str_equal(argv[4], "timeline");
    uint32_t functions = count / 5 + 10;
    g_autofree struct made_stack *stacks = make_stacks(count, functions);
    g_auto(GStrv) names = g_new0(char *, PROCESSES + 1);
    for (int i = 0; i < PROCESSES; i++)
        names[i] = g_strdup_printf("server-%d", i);

    autoptr(profile) profile = profile_new();
    profile->type = profile_intern(profile, "cpu");
    profile->unit = profile_intern(profile, "nanoseconds");
    profile->period = PERIOD_NS;
    profile->start_ns = START_NS;
    profile->duration_ns = (int64_t)samples * PERIOD_NS / CPUS;
    profile_add_mapping(profile, &(struct profile_mapping){
                                     .path = profile_intern(profile, "/usr/bin/server"),
                                     .elf_vaddr_end = (uint64_t)functions * FUNCTION_BYTES,
                                 });

    clock_t start = clock();
    for (uint32_t i = 0; i < samples; i++) {
        uint32_t chosen = i < count ? i : (uint32_t)(count * pow(g_rand_double(random), 4));
        add_sample(profile, &stacks[chosen], names,
                   timeline ? START_NS + (int64_t)i * PERIOD_NS / CPUS : 0);
    }
    fprintf(stderr, "%u samples in %u stacks of %u frames on average, added at %.0f a second\n",
            samples, profile->stacks->len, profile->frames->len / profile->stacks->len,
            samples / ((double)(clock() - start) / CLOCKS_PER_SEC));
    name_locations(profile);
    return capture_write(profile, stdout, NULL) ? 0 : 1;
}
