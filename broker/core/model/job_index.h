/* Finds unfinished jobs and their submissions by id. */
#pragma once

#include "broker/core/model/job.h"

struct core;

void job_index_add(struct core *core, struct submission *submission);

/*
 * Returns the first submission that has a job at or after `job_id`, or NULL. A submission stays in
 * the index until core_clear_effects is called after its last job has ended.
 */
struct submission *core_submission_from(const struct core *core, uint64_t job_id);
/* Returns NULL unless the job is unfinished. */
struct job *core_job(const struct core *core, uint64_t id);
/* Returns the first unfinished job from this id on, or NULL. */
struct job *core_job_from(const struct core *core, uint64_t id);
/* Returns the next unfinished job by id, or NULL. It is faster than core_job_from for a walk. */
struct job *core_job_after(const struct core *core, const struct job *job);
/* Returns the job if this attempt is its current one and runs on this node, or else NULL. */
struct job *core_attempt(const struct core *core, uint32_t node_id, const AttemptId *id);
