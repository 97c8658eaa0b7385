/*
 * The placements. Each maps a batch's tasks to machines in two stages: a quick one, and then, for
 * some, a search that can run on any thread. The same terms always give the same schedule.
 */
#pragma once

#include "broker/core/search/heuristics.h"

/* A unit of work is about one look at a task's time. A core of 2 GHz does this much in about 0.6
 * ms. */
enum {
    SEARCH_WORK_PER_MS = 300000
};

struct evolution;

struct placement {
    const char *name;
    heuristic *build;
    bool descends;
    void (*evolve)(struct evolution *evolution); /* NULL where there is no search */
    bool is_blind; /* to run times: a job takes the first node that has room */
};

struct search_terms {
    uint64_t seed, work;
    bool skips_anneal;
    /* The share of its time that has gone, or NULL. A search that falls behind cuts its work short.
     */
    double (*time_used)(void *context);
    void *context;
};

/* NULL if there is none. */
const struct placement *placement_named(const char *name);
/* As a list for people. */
const char *placement_names(void);

/* Fills a new schedule. Returns whether a search could still shorten it. */
bool placement_sketch(const struct placement *placement, const struct time_matrix *matrix,
                      uint64_t most_work, struct schedule *schedule);
/* Fills a new schedule, by both stages. */
void placement_solve(const struct placement *placement, const struct time_matrix *matrix,
                     const struct search_terms *terms, struct schedule *schedule);
