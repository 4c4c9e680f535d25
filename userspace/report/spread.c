#include "report/spread.h"

#include <math.h>
#include <string.h>

struct spread {
    const struct view *view;
    uint32_t runs;
    double sums[]; /* for each row, one for each run */
};

struct spread *spread_new(const struct view *view, size_t rows)
{
    if (!view->run_weights)
        return NULL;
    uint32_t runs = view_runs(view);
    struct spread *spread = g_malloc0(sizeof(*spread) + rows * runs * sizeof(double));
    spread->view = view;
    spread->runs = runs;
    return spread;
}

uint32_t spread_run_of(const struct view *view, enum side side, uint32_t labels)
{
    const struct profile *profile = view->sides[side].profile;
    int64_t number = labels_number(profile, labels, profile_find_string(profile, RUN_LABEL));
    return (uint32_t)CLAMP(number, 1, view->sides[side].runs) - 1 +
           (side == AFTER ? view->sides[BEFORE].runs : 0);
}

void spread_add(struct spread *spread, size_t row, uint32_t path)
{
    for (uint32_t run = 0; spread && run < spread->runs; run++)
        spread->sums[row * spread->runs + run] +=
            g_array_index(spread->view->run_weights, double, (size_t)path * spread->runs + run);
}

/* Student's t that unchanged code passes, in one direction, once in a hundred comparisons. */
static double critical_t(uint32_t degrees)
{
    static const double few[] = {31.82, 6.965, 4.541, 3.747, 3.365, 3.143, 2.998, 2.896, 2.821};
    return degrees <= G_N_ELEMENTS(few) ? few[MAX(degrees, 1) - 1] : 2.326 + 4.35 / degrees;
}

double spread_per_square(const struct view *view)
{
    uint32_t degrees = view_runs(view) - SIDE_COUNT;
    double inverse_runs = 1.0 / view->sides[BEFORE].runs + 1.0 / view->sides[AFTER].runs;
    double widening = critical_t(degrees) / NOISE_DEVIATIONS;
    return inverse_runs * widening * widening / degrees;
}

void spread_take(struct spread *spread, size_t row, struct tally *tally)
{
    if (!spread)
        return;
    double *sums = &spread->sums[row * spread->runs], squares = 0;
    for (enum side side = BEFORE; side < SIDE_COUNT; side++) {
        uint32_t runs = spread->view->sides[side].runs;
        double mean = 0;
        for (uint32_t run = 0; run < runs; run++)
            mean += sums[run] / runs;
        for (uint32_t run = 0; run < runs; run++)
            squares += (sums[run] - mean) * (sums[run] - mean);
        memset(sums, 0, runs * sizeof(*sums));
        sums += runs;
        tally->weight[side] = llround(mean);
    }
    tally->variance = squares * spread_per_square(spread->view);
}
