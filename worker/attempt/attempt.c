#include "worker/attempt/attempt.h"

#include <inttypes.h>

#include "base/clock.h"
#include "base/text.h"

void attempt_set_end_reason(struct attempt *attempt, EndReason end_reason, const char *format, ...)
{
    struct error reason;

    FORMAT_INTO(reason.text, format);
    text_repair(reason.text);
    attempt->end_reason = end_reason;
    attempt->reason = arena_strdup(&attempt->arena, reason.text);
    attempt->reason_logged = false;
}

const JobRecord *attempt_allocation(const struct attempt *attempt)
{
    static const JobRecord none = JOB_RECORD__INIT;

    return attempt->record ? attempt->record->attempt_report->record : &none;
}

struct run_mark attempt_mark(const struct worker *worker, const struct attempt *attempt)
{
    struct run_mark mark;

    snprintf(mark.text, sizeof(mark.text), "GPOOL_RUN=%s-%" PRIu64 "-%" PRIu64 "-%u",
             key_fingerprint(worker->member.keys.public).text, attempt->id.epoch,
             attempt->id.job_id, attempt->id.serial);
    return mark;
}

void attempt_sample_usage(struct attempt *attempt)
{
    if (!attempt->supervisor)
        return;

    struct status_usage used = supervisor_usage(attempt->supervisor);
    const struct status_gpu_use *gpus = &attempt->supervisor->status->gpu_use;

    attempt->usage.cpu_us = used.cpu_us;
    attempt->usage.mem_mib = used.mem_mib;
    attempt->usage.peak_mem_mib = used.peak_mem_mib;
    if (gpus->memory_samples)
        attempt->usage.peak_gpu_mem_mib = gpus->peak_mib;
    if (gpus->percent_samples)
        attempt->usage.mean_gpu_percent = gpus->percent_sum / gpus->percent_samples;
}

static int64_t freeze_time_us(const struct attempt *attempt)
{
    return lease_freeze_us(attempt->supervisor->status->control.contact_us,
                           attempt_allocation(attempt)->lease_s);
}

bool attempt_is_frozen(const struct attempt *attempt)
{
    return clock_steady_us() >= freeze_time_us(attempt);
}

/* While the job runs, the supervisor's `ended_us` is the time at which it last updated `ran_us`. */
int64_t attempt_run_time_us(const struct attempt *attempt)
{
    struct status_report report = supervisor_report(attempt->supervisor);
    int64_t since_us = MIN(clock_steady_us(), freeze_time_us(attempt)) - report.ended_us;

    return report.ran_us +
           (report.phase == STATUS_STARTED && report.job_pid ? MAX(since_us, 0) : 0);
}
