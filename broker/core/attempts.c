/* What the nodes report: their arrival, their silence, and how each attempt ended. */
#include <utlist.h>

#include "base/clock.h"
#include "broker/core/lifecycle.h"
#include "proto/job_spec.h"

/* After this, a node that had no account for a user is tried again. */
#define BAR_US (300 * SECOND_US)

void core_put_node(struct core *core, uint32_t id, const char *name, const char *site,
                   const Inventory *inventory)
{
    cluster_put_node(&core->cluster, id, name, site, inventory);
    core->changed = true;
}

static bool is_listed(const struct run *run, AttemptId *const *held, size_t held_count)
{
    for (size_t i = 0; i < held_count; i++)
        if (held[i]->job_id == run->job->id && held[i]->attempt == run->record->attempts)
            return true;
    return false;
}

/* Undoes a start that never happened. */
static void take_back(struct core *core, struct job *job, int64_t now_us)
{
    JobRecord record = JOB_RECORD__INIT;

    record.attempts = --job->attempts;
    record.reason = job->run->record->reason;
    if (*record.reason) {
        record.state = JOB_STATE__CANCELLED;
        record.ended_us = now_us;
        job_finish(core, job, &record);
        return;
    }
    job_set_phase(core, job, PHASE_WAITING);
    job_emit(core, job, EFFECT_SAVE);
}

void core_node_arrived(struct core *core, uint32_t id, AttemptId *const *held, size_t held_count)
{
    struct node *node = cluster_node(&core->cluster, id);
    const struct run *run;

    cluster_set_reachable(&core->cluster, node, true);
    core->changed = true;
    DL_FOREACH (node->runs, run) {
        if (!is_listed(run, held, held_count))
            job_emit(core, run->job, EFFECT_RESEND);
        if (*run->record->reason)
            job_emit(core, run->job, EFFECT_STOP);
    }
}

void core_node_left(struct core *core, uint32_t id)
{
    cluster_set_reachable(&core->cluster, cluster_node(&core->cluster, id), false);
    core->changed = true;
}

struct job *core_attempt(const struct core *core, uint32_t node_id, const AttemptId *id)
{
    struct job *job = core_job(core, id->job_id);

    return job && job->run && job->run->node->id == node_id && job->attempts == id->attempt ? job
                                                                                            : NULL;
}

/* Bars the job's node for its user, unless no other node could hold the job. */
static bool try_elsewhere(struct core *core, struct job *job, int64_t now_us)
{
    struct user *user = job->submission->user;

    VEC_PUSH(user->bars, (struct bar){job->run->node->id, now_us + BAR_US});
    demand_resolve(&core->demands, job->demand);

    bool elsewhere = fit_ever(&(struct ask){.demand = job->demand, .barred = user}, false);

    user->bars.len -= !elsewhere;
    return elsewhere;
}

static JobState final_state(const Outcome *outcome)
{
    switch (outcome->ending) {
    case ENDING__ENDING_EXITED:
        return outcome->exit_code == 0 ? JOB_STATE__COMPLETED : JOB_STATE__FAILED;
    case ENDING__ENDING_STOPPED:
        return JOB_STATE__CANCELLED;
    case ENDING__ENDING_TIMED_OUT:
        return JOB_STATE__TIMEOUT;
    case ENDING__ENDING_LAUNCH_FAILED:
    case ENDING__ENDING_UNMAPPED:
        return JOB_STATE__FAILED;
    default:
        return JOB_STATE__NODE_FAIL;
    }
}

static void conclude(struct core *core, struct job *job, const Outcome *outcome, int64_t now_us)
{
    JobRecord record = job_record(job);
    uint64_t log_bytes[STREAM_COUNT] = {0};

    for (size_t i = 0; i < MIN(outcome->n_tails, STREAM_COUNT); i++)
        log_bytes[i] = outcome->tails[i]->offset + outcome->tails[i]->data.len;
    record.log_bytes = log_bytes;
    record.n_log_bytes = STREAM_COUNT;
    record.state = final_state(outcome);
    record.exited = outcome->exited;
    record.exit_code = outcome->exit_code;
    record.reason = outcome->reason;
    record.ended_us = MAX(now_us - MAX(outcome->age_us, 0), record.started_us);
    queue_note_end(&core->queue, job, core_stamp(core, now_us));
    job_finish(core, job, &record);
}

void core_outcome(struct core *core, uint32_t node_id, const Outcome *outcome, int64_t now_us)
{
    struct job *job = core_attempt(core, node_id, outcome->id);

    if (!job)
        return;
    if (outcome->ending == ENDING__ENDING_NOT_STARTED ||
        (outcome->ending == ENDING__ENDING_UNMAPPED && try_elsewhere(core, job, now_us)))
        take_back(core, job, now_us);
    else
        conclude(core, job, outcome, now_us);
}
