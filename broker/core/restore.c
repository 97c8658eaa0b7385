/* Loads the broker's saved state into the core at start. */
#include "base/clock.h"
#include "broker/core/core.h"
#include "broker/core/jobs/lifecycle.h"
#include "broker/core/model/job_index.h"
#include "broker/core/model/run_times.h"
#include "broker/core/queue/policy.h"
#include "broker/core/queue/queue.h"
#include "proto/model/job_spec.h"

void core_restore_epoch(struct core *core, uint64_t epoch, uint64_t first_job_id)
{
    core->epoch = epoch;
    core->first_job_id = first_job_id;
}

void core_restore_node(struct core *core, uint32_t id, const NodeRecord *record)
{
    struct node *node = cluster_node(&core->cluster, id);

    cluster_set_record(&core->cluster, node, record);
    node->unreconciled = record->epoch != core->epoch && !*record->lost_by;
    core->unreconciled_nodes += node->unreconciled;
}

void core_restore_job(struct core *core, uint64_t id, const JobRecord *record)
{
    struct job *job = core_job(core, id);
    enum phase phase = job_state_is_final(record->state)     ? PHASE_ABSENT
                       : record->state == JOB_STATE__RUNNING ? PHASE_RUNNING
                       : record->held                        ? PHASE_HELD
                                                             : PHASE_WAITING;

    job->attempts = (uint8_t)record->attempts;
    job->serial = record->serial;
    job->final_state = record->state;
    job_set_priority(core, job, record->priority);
    if (job->is_restored && record->released_epoch == core->epoch)
        job_clear_restored(core, job);
    if (phase != job->phase)
        job_set_phase(core, job, phase);
    if (phase == PHASE_RUNNING)
        job_attach_run(core, job, record, NEVER_US);
}

void core_restore_user(struct core *core, uint32_t user_id, const UserRecord *record)
{
    UserRecord *own = &queue_user(&core->queue, user_id)->record;

    *own = *record;
    own->base = (ProtobufCMessage)PROTOBUF_C_MESSAGE_INIT(&user_record__descriptor);
    core->queue.last_start_us = MAX(core->queue.last_start_us, record->last_start_us);
    core->last_stamp_us = MAX(core->last_stamp_us, record->last_end_us);
}

void core_restore_run_times(struct core *core, uint32_t user_id, uint32_t name_hash,
                            const RunTimes *record)
{
    run_times_restore(core, queue_user(&core->queue, user_id), name_hash, record);
}

void core_hold_restored_jobs(struct core *core)
{
    core->holds_restored = true;
}

void core_restore_queue_order(struct core *core)
{
    if (core->rules->policy->key)
        queue_rekey_all(&core->queue);
}
