#include "tools/submit/await.h"

#include <inttypes.h>

#include "base/log.h"
#include "proto/model/job_spec.h"
#include "tools/client/endings.h"
#include "tools/client/group_endings.h"

static Waited *ask_until_over(struct context *context, JobRef *ref)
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

static bool check_named_failures(struct context *context, const Waited *waited)
{
    for (size_t i = 0; i < waited->n_failures; i++) {
        const JobInfo *info = waited->failures[i];
        JobRef ref = JOB_REF__INIT;
        struct signed_job job;

        /* A failure without an ending claims nothing that needs proof. */
        if (!job_info_is_whole(info) || (!info->record->ending && !info->record->exited &&
                                         info->record->state != JOB_STATE__COMPLETED))
            continue;
        ref.id = info->id;
        if (!signed_job_open(&context->client, &context->arena, info->signed_job, &job,
                             &context->error) ||
            !signed_job_is(&job, &ref, &context->error) ||
            !ending_check(&job, &context->arena, info->record, NULL, &context->error))
            return false;
    }
    return true;
}

/*
 * A restored broker has each job that it learned from a node as a submission of its own, so it has
 * waited only for the first job of such an array.
 */
static bool await_the_rest(struct context *context, const Waited *waited, uint64_t last_id)
{
    JobRef ref = JOB_REF__INIT;

    for (ref.id = waited->span ? waited->span->last_id : last_id; ref.id++ < last_id;)
        if (!ask_until_over(context, &ref))
            return false;
    return true;
}

/* The user's signature, and not the broker, says how many jobs the id stands for. */
static bool check_all_endings(struct context *context, const JobRef *ref, Waited *waited)
{
    struct group_endings endings;
    struct signed_job job;

    if (!signed_job_open(&context->client, &context->arena, waited->signed_job, &job,
                         &context->error) ||
        !signed_job_is(&job, ref, &context->error))
        return false;
    if (job.doubt)
        return waited->failure_count || FAIL(&context->error,
                                             "the broker says that job %" PRIu64
                                             " has completed, which cannot be checked: %s",
                                             job.id, job.doubt);
    if (!job.key) {
        job_log_unsealed(job.id);
        return true;
    }

    uint32_t count = ref->has_index || job.position
                         ? 1
                         : MAX(job.request->spec_count, spec_task_count(job.spec));

    if (!await_the_rest(context, waited, job.id + count - 1) ||
        !group_endings_check(&context->client, &job, count, &endings, &context->error))
        return false;
    waited->failure_count = MAX(endings.failure_count, waited->n_failures);
    waited->highest_exit_code = endings.highest_exit_code;
    return true;
}

const Waited *await_jobs(struct context *context, JobRef *ref)
{
    Waited *waited = ask_until_over(context, ref);

    return waited && check_named_failures(context, waited) &&
                   (!ref || check_all_endings(context, ref, waited))
               ? waited
               : NULL;
}

void await_log_failure(const JobInfo *job)
{
    if (job->record->state == JOB_STATE__PENDING)
        log_line("job %" PRIu64 " cannot start: %s", job->id, job->warning);
    else
        job_log_end_reason(job);
}
