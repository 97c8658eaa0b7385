/* A job's dependencies, from what its user wrote to the ranges of ids that the core watches. */
#pragma once

#include "broker/service/broker.h"

struct planned_dependency_set {
    uint32_t position; /* of its first job, in the submission */
    Prerequisites *prerequisites;
};

enum {
    KEPT_ARRAYS = 16
};

struct array_tasks {
    uint64_t job_id;
    IndexRange **ranges;
    size_t range_count;        /* 0 unless it is an array */
    const uint32_t *positions; /* of the first task of each range */
};

/* The gates of one submission, and what saves work from one line of a batch to the next. */
struct planned_dependency_sets {
    VEC(struct planned_dependency_set) all;
    size_t prerequisite_count;
    blob last_wanted; /* the dependencies of the last gate, as its user wrote them */
    struct array_tasks arrays[KEPT_ARRAYS];
};

/* Adds those of one spec, whose first job is at `position`. They live in the broker's arena. */
bool dependencies_plan(struct broker *broker, const JobSpec *spec, uint32_t position,
                       struct planned_dependency_sets *dependency_sets, struct error *error);
