/* Turns the dependencies that a user wrote into the ranges of job ids that the core watches. */
#pragma once

#include "broker/service/broker.h"

struct planned_dependency_set {
    uint32_t position; /* of the first job that it applies to, within the submission */
    Prerequisites *prerequisites;
};

enum {
    KEPT_ARRAYS = 16
};

/* The index ranges of an array that is depended on, for finding a task's position by its index. */
struct array_tasks {
    uint64_t job_id;
    IndexRange **ranges;
    size_t range_count;        /* 0 unless the job is an array */
    const uint32_t *positions; /* for each range, the position of its first task */
};

/* The dependency sets of one submission, and caches that save work between the lines of a batch. */
struct planned_dependency_sets {
    VEC(struct planned_dependency_set) all;
    size_t prerequisite_count;
    blob last_wanted; /* the last spec's dependencies, packed for comparison */
    struct array_tasks arrays[KEPT_ARRAYS];
};

/* Adds the dependency sets of one spec, whose first job is at `position` in the submission. */
bool dependencies_plan(struct broker *broker, const JobSpec *spec, uint32_t position,
                       struct planned_dependency_sets *dependency_sets, struct error *error);
