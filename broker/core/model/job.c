#include "broker/core/model/job.h"

JobRecord job_record(const struct job *job)
{
    JobRecord record = JOB_RECORD__INIT;

    if (job->run) {
        record = *job->run->record;
        record.usage = job->run->has_usage ? &job->run->usage : NULL;
        return record;
    }
    record.held = job->phase == PHASE_HELD;
    record.attempts = job->attempts;
    record.serial = job->serial;
    record.priority = job->priority;
    return record;
}

bool job_is_blocked(const struct job *job)
{
    return job->dependency_set && dependency_state_blocks(job->dependency_set->state);
}
