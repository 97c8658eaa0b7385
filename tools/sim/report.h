/* Writes a comparison of scenarios as one self-contained HTML page without scripts. */
#pragma once

#include "tools/sim/summary.h"

enum {
    MOST_SCENARIOS = 24
};

struct scenario {
    const char *label;
    const char *terms; /* its rules and its cluster, in words */
    struct replay replay;
    struct summary summary;
};

/* The headings for table_start. scenario_cell gives the cells below all of them but the first. */
#define SCENARIO_HEADINGS                                                                          \
    "SCENARIO >JOBS >SKIPPED >TIMED_OUT >MEAN_WAIT >TYPICAL_USER >MAX_WAIT >COMPLETION >SLOWDOWN " \
    ">BATCH "                                                                                      \
    ">MAKESPAN "                                                                                   \
    ">USED"
enum {
    SCENARIO_CELLS = 11
};
struct short_text scenario_cell(const struct scenario *scenario, int column);

void report_write(struct buffer *page, const struct scenario *scenarios, size_t count);
