/*
 * Keeps each dependency set's counts in step with its trackers, and frees the set when its last job
 * leaves it. Nothing here changes a job's phase, so lifecycle.c can call it.
 */
#pragma once

#include "broker/core/jobs/dependency_trackers.h"

/* Takes the state from the dependency's tracker, and puts its set on the list of changed ones. */
void dependency_update(struct core *core, struct dependency *dependency, int64_t now_us);
/* Takes the first set off that list, or returns NULL if it is empty. */
struct dependency_set *dependency_sets_take_changed(struct core *core);
/* Ends the job's wait for its dependency set, if it has one. */
void dependency_set_detach(struct core *core, struct job *job);
