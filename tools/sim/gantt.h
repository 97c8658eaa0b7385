/* A Gantt chart of which job held each GPU when. In a trace without GPUs, its rows are cores. */
#pragma once

#include "tools/sim/summary.h"

/* The period and colours of a chart. All scenarios share them, so that they can be compared. */
struct gantt_view {
    double from_s, until_s;
    const struct figures *const *users; /* those who get a colour of their own */
    size_t user_count;
};

/*
 * Chooses the whole replay if it has few enough jobs, and otherwise a period that starts where the
 * longest wait began.
 */
struct gantt_view gantt_choose_view(const struct replay *replay, double makespan_s);
void gantt_draw(struct buffer *page, const struct replay *replay, const struct gantt_view *view);

/* The colour of all users who have none of their own. */
#define GANTT_OTHERS "#a0aab4"
