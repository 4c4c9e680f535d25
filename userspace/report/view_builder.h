/* Makes a view from the samples of one profile, or of two to compare. */
#pragma once

#include "report/view.h"

/* A view of all of @profile, which must outlive it. @options may be NULL. */
struct view *view_of(const struct profile *profile, const struct view_options *options);

struct view *view_new(const struct selection sides[SIDE_COUNT], const struct view_options *options);
/* Of the same samples. With the same root it has the same entries, though perhaps other paths. */
struct view *view_again(const struct view *view, const struct view_options *options);
