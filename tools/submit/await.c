#include "tools/submit/await.h"

#include <inttypes.h>

#include "base/log.h"

const Waited *await_jobs(struct context *context, JobRef *ref)
{
    Wait request = WAIT__INIT;

    request.job = ref;
    request.takes_notices = true;
    if (context_client(context))
        context->client.patient = true;
    for (;;) {
        const Message *reply =
            context_ask(context, MESSAGE_OF(WAIT, wait, &request), MESSAGE__BODY_WAITED);

        if (!reply || !*reply->waited->notice)
            return reply ? reply->waited : NULL;
        log_line("%s", reply->waited->notice);
    }
}

void await_log_failure(const JobInfo *job)
{
    if (job->record->state == JOB_STATE__PENDING)
        log_line("job %" PRIu64 " cannot start: %s", job->id, job->warning);
    else
        job_log_end_reason(job);
}
