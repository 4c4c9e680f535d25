/* The colours of the flame graph and the call graph. report/page/palette.js follows the same plan.
 */
#pragma once

#include "report/view.h"

/* As 0xRRGGBB. @flags are those of the frame. All are light enough for black text. */
uint32_t color_of_function(const struct view *view, uint32_t position, uint32_t flags);
/* Red for more, blue for less, deeper as the relative change grows, and grey within noise. */
uint32_t color_of_change(const struct tally *tally);
/* From pale to red as @share goes from 0 to 1. */
uint32_t color_of_heat(double share);
