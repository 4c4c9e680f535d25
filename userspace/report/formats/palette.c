#include "report/formats/palette.h"

#include <math.h>

#define GREY 0xdcdee2
#define RED 0xf4695c
#define BLUE 0x5c9df0

static uint32_t blend(uint32_t from, uint32_t to, double part)
{
    uint32_t color = 0;
    for (int shift = 0; shift < 24; shift += 8)
        color |= (uint32_t)lround((from >> shift & 0xff) * (1 - part) + (to >> shift & 0xff) * part)
                 << shift;
    return color;
}

uint32_t color_of_function(const struct view *view, uint32_t position, uint32_t flags)
{
    const struct view_function *function = view_function(view, position);
    /* Neighbours differ a little, and a function has one colour in every graph. */
    double shade = (g_str_hash(view_string(view, function->name)) * 2654435761U >> 24) / 255.0;
    if (flags & VIEW_GROUP)
        return GREY;
    if (flags & VIEW_STOP)
        return 0xf08fb4;
    uint32_t color = flags & VIEW_KERNEL ? blend(0x86b8ee, 0x9fd3ee, shade)
                     : flags & VIEW_JIT  ? blend(0x86cf90, 0xb4dd84, shade)
                                         : blend(0xf59563, 0xf7c95c, shade);
    return flags & VIEW_INLINED ? blend(color, 0xffffff, 0.55) : color;
}

uint32_t color_of_change(const struct tally *tally)
{
    if (tally_is_noise(tally))
        return GREY;
    double change = (double)tally_change(tally);
    double relative = fabs(change) / (double)MAX(tally->weight[BEFORE], tally->weight[AFTER]);
    return blend(0xffffff, change > 0 ? RED : BLUE, 0.25 + 0.75 * relative);
}

uint32_t color_of_heat(double share)
{
    return blend(0xfff6e5, RED, sqrt(share));
}
