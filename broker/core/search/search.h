/*
 * This folder holds the algorithms that assign tasks to machines, given a matrix of expected run
 * times. They know nothing of jobs or nodes. This folder may use base, base/parse and proto/model.
 *
 * A placement is one such algorithm, which the rules choose by name. It has two stages. The first
 * is quick enough for a scheduling pass. The second, which only some placements have, is a longer
 * search that can run on any thread. A search is limited by a count of work and not by the clock,
 * so the same matrix and options always give the same schedule.
 */
#pragma once

#include "broker/core/search/heuristics.h"

/*
 * One unit of work is about one read of the matrix. This many units count as a millisecond, and
 * take about 0.6 ms on a core of 2 GHz.
 */
enum {
    SEARCH_WORK_PER_MS = 300000
};

struct evolution;

struct placement {
    const char *name;
    heuristic *build;                            /* makes the first schedule */
    bool descends;                               /* schedule_descend then improves it */
    void (*evolve)(struct evolution *evolution); /* the genetic search, or NULL */
    bool
        ignores_run_times; /* run times are ignored, and a job takes the first node that has room */
};

struct search_terms {
    uint64_t seed, work;
    bool skips_anneal; /* leave out the annealing and the descent */
    /*
     * Returns the fraction of the allowed time that has passed, so that a search on a slow machine
     * can stop early. May be NULL.
     */
    double (*time_used)(void *context);
    void *context;
};

/* Returns NULL if no placement has this name. */
const struct placement *placement_named(const char *name);
/* Returns the names of all placements, for use in a message. */
const char *placement_names(void);

/* Fills a new schedule by the quick stage alone. Returns whether a search could shorten it. */
bool placement_solve_quickly(const struct placement *placement, const struct time_matrix *matrix,
                             uint64_t most_work, struct schedule *schedule);
/* Fills a new schedule by both stages. */
void placement_solve(const struct placement *placement, const struct time_matrix *matrix,
                     const struct search_terms *terms, struct schedule *schedule);
