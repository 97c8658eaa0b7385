#include "worker/libexec/supervisor/job.h"

#include <stdatomic.h>

#include "worker/libexec/supervisor/stopwatch.h"

void job_conclude(struct job *job, enum status_phase phase, const char *format, ...)
{
    if (job->report.phase != STATUS_STARTED)
        return;
    job->report.phase = phase;
    FORMAT_INTO(job->report.reason, format);
}

/* The phase says "started" while the rest changes, so a kill leaves no half-written outcome. */
void job_save_report(const struct job *job, bool all_is_over)
{
    struct status_report body = job->report;
    struct stopwatch_reading time = stopwatch_read();

    job->status->report.phase = body.phase = STATUS_STARTED;
    body.ended_us = time.at_us;
    body.ran_us = time.ran_us;
    job->status->frozen_us = time.paused_us;
    atomic_signal_fence(memory_order_seq_cst);
    job->status->report = body;
    atomic_signal_fence(memory_order_seq_cst);
    job->status->report.has_orphans = !all_is_over;
    atomic_signal_fence(memory_order_seq_cst);
    job->status->report.phase = job->report.phase;
}
