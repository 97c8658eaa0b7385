/* What users and operators do to unfinished jobs: cancel, hold, release, requeue and prioritize. */
#include "broker/core/core.h"
#include "broker/core/fit/limits.h"
#include "broker/core/jobs/lifecycle.h"
#include "broker/core/queue/policy.h"
#include "broker/core/queue/queue.h"
#include "proto/model/job_spec.h"

bool core_prioritize(struct core *core, struct job *job, int32_t priority)
{
    if (job->run || job->priority == priority)
        return false;
    job_set_priority(core, job, priority);
    job_emit(core, job, EFFECT_SAVE);
    return true;
}

static bool cancel(struct core *core, struct job *job, const char *actor, int64_t now_us)
{
    JobRecord record = job_record(job);

    if (job->run && job->run->stop_cause == STOP_CANCEL)
        return true;
    record.reason = arena_printf(&core->effects_arena, "cancelled by %s", actor);
    record.ended_by = (char *)actor;
    if (job->run) {
        job_stop(core, job, STOP_CANCEL, actor, record.reason);
        return true;
    }
    record.state = JOB_STATE__CANCELLED;
    record.held = false;
    record.ended_us = MAX(now_us, job->submission->submitted_us);
    job_finish(core, job, &record);
    return true;
}

bool core_requeue(struct core *core, struct job *job, const char *actor, struct error *error)
{
    if (job->run->stop_cause == STOP_CANCEL)
        return FAIL(error, "it is being stopped for good: %s", job->run->record->reason);
    if (!job->max_attempts)
        return FAIL(error, "it is newer than the backup that the broker was restored from");
    if (job->attempts >= MOST_ATTEMPTS)
        return FAIL(error, "it has had its %d attempts; submit it again", MOST_ATTEMPTS);
    job_clear_restored(core, job);
    job_stop(core, job, STOP_REQUEUE, actor,
             arena_printf(&core->effects_arena, "requeued by %s", actor));
    return true;
}

void core_restrict_to_site(struct core *core, struct job *job, const char *site)
{
    struct resource_request *wider = job->request;

    limits_count_pending(core, job, -1);
    queue_leave(&core->queue, job);
    job->request = request_at_site(&core->requests, wider, site);
    request_resolve(&core->requests, job->request);
    /* The key may have come from its QoS level at one of the other sites. */
    job->has_key &= !core->rules->policy->uses_levels;
    queue_enter(&core->queue, job);
    limits_count_pending(core, job, 1);
    request_release(&core->requests, wider);
}

bool core_release_restored(struct core *core, struct job *job)
{
    if (job->phase == PHASE_ABSENT || !job->is_restored)
        return false;
    job_clear_restored(core, job);
    job_emit(core, job, EFFECT_SAVE);
    return true;
}

bool core_control(struct core *core, struct job *job, Action action, const char *actor,
                  int64_t now_us)
{
    if (action == ACTION__ACTION_CANCEL)
        return cancel(core, job, actor, now_us);
    if (action == ACTION__ACTION_HOLD && job->phase != PHASE_HELD && job->phase != PHASE_RUNNING &&
        job->phase != PHASE_ABSENT) {
        job_set_phase(core, job, PHASE_HELD);
    } else if (action == ACTION__ACTION_RELEASE && job->phase == PHASE_HELD) {
        job_clear_restored(core, job);
        job_set_phase(core, job, PHASE_WAITING);
    } else {
        return action == ACTION__ACTION_RELEASE && core_release_restored(core, job);
    }
    job_emit(core, job, EFFECT_SAVE);
    return true;
}

void core_control_all(struct core *core, const char *site, uint32_t user_id, Action action,
                      const char *actor, int64_t now_us)
{
    TREE_EACH (submission, &core->submissions, struct submission, in_core)
        for (struct job *job = submission->jobs; job < submission->jobs + submission->job_count;
             job++)
            if (job->phase != PHASE_ABSENT && (site ? strcmp(job->request->reach->origin, site) == 0
                                                    : submission->user->id == user_id))
                core_control(core, job, action, actor, now_us);
}
