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
