/* A job's dependencies, from what its user wrote to the ranges of ids that the core watches. */
#pragma once

#include "broker/broker.h"

struct planned_gate {
    uint32_t position; /* of its first job, in the submission */
    Prerequisites *prerequisites;
};

typedef VEC(struct planned_gate) planned_gates;

/* Adds those of one spec, whose first job is at `position`. They live in the broker's arena. */
bool dependencies_plan(struct broker *broker, const JobSpec *spec, uint32_t position,
                       planned_gates *gates, struct error *error);
