/*
 * Unfinished jobs by user and name, for `singleton`. The index costs memory for each job, so it
 * holds only the jobs of those users who have used that dependency.
 */
#pragma once

#include "broker/core/model/state.h"

/* The id of the last unfinished job before this one with the same user and name, or 0. */
uint64_t name_index_previous(struct core *core, const struct job *job);
/* Call these once the job has been counted among its user's unfinished jobs, or no longer is. */
void name_index_add(struct core *core, const struct job *job);
void name_index_remove(struct core *core, const struct job *job);
