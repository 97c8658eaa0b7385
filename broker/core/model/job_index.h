#pragma once

#include "broker/core/model/job.h"

struct core;

void job_index_add(struct core *core, struct submission *submission);
/* The first unfinished submission that has a job at or after `job_id`, or NULL. */
struct submission *core_submission_from(const struct core *core, uint64_t job_id);
/* NULL unless the job is unfinished. */
struct job *core_job(const struct core *core, uint64_t id);
/* The first unfinished job from this id on, or NULL. */
struct job *core_job_from(const struct core *core, uint64_t id);
struct job *core_job_after(const struct core *core, const struct job *job);
/* The job, if this attempt is the one that runs on this node. */
struct job *core_attempt(const struct core *core, uint32_t node_id, const AttemptId *id);
