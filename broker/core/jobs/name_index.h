/*
 * An index of unfinished jobs by user and name, for the `singleton` dependency. It costs memory for
 * each job, so it has only the jobs of users who have used that dependency.
 */
#pragma once

#include "broker/core/model/state.h"

/* Returns the id of the last unfinished job before this one with the same user and name, or 0. */
uint64_t name_index_previous(struct core *core, const struct job *job);
/* Call these just after the job has been added to or taken from its user's `unfinished` count. */
void name_index_add(struct core *core, const struct job *job);
void name_index_remove(struct core *core, const struct job *job);
