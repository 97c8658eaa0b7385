/* Who held each GPU when; or each core, in a trace without GPUs. */
#pragma once

#include "tools/sim/summary.h"

/* The same for every scenario, so that their charts can be compared. */
struct gantt_view {
    double from_s, until_s;
    const struct figures *const *users; /* who have a colour */
    size_t user_count;
};

/* All of the time if few enough jobs ran, and otherwise a stretch from where the longest wait
 * began. */
struct gantt_view gantt_choose_view(const struct replay *replay, double makespan_s);
void gantt_draw(struct buffer *page, const struct replay *replay, const struct gantt_view *view);
#define GANTT_OTHERS "#a0aab4"
