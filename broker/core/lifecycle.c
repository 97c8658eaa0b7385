#include "broker/core/lifecycle.h"

#include <assert.h>

#include "proto/codec.h"

static void drop_run(struct job *job)
{
    node_detach(job->run);
    arena_free(&job->run->arena);
    free(job->run);
    job->run = NULL;
}

void job_set_phase(struct core *core, struct job *job, enum phase phase)
{
    struct submission *submission = job->submission;

    assert(phase != job->phase);
    if (phase == PHASE_WAITING && core->nodes_in_doubt && job->id < core->first_job_id)
        phase = PHASE_IN_DOUBT;
    queue_leave(&core->queue, job);
    if (job->run)
        drop_run(job);
    if (job->phase == PHASE_ABSENT) {
        submission->unfinished++;
        submission->user->unfinished++;
        core->unfinished++;
    }
    job->phase = phase;
    queue_enter(&core->queue, job);
    if (phase == PHASE_ABSENT) {
        demand_release(&core->demands, job->demand);
        job->demand = NULL;
        submission->user->unfinished--;
        core->unfinished--;
        if (--submission->unfinished == 0)
            VEC_PUSH(core->finished, submission);
    }
    core->changed = true;
}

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
    return record;
}

void job_emit_record(struct core *core, const struct job *job, enum effect_kind kind,
                     const JobRecord *record)
{
    VEC_PUSH(core->effects, (struct effect){
                                .kind = kind,
                                .id = job->id,
                                .submission_id = job->submission->id,
                                .user_id = job->submission->user->id,
                                .record = codec_clone(&core->effects_arena, record),
                            });
}

void job_emit(struct core *core, const struct job *job, enum effect_kind kind)
{
    JobRecord record = job_record(job);

    job_emit_record(core, job, kind, &record);
}

void job_attach_run(struct core *core, struct job *job, const JobRecord *record)
{
    struct node *node = cluster_node(&core->cluster, record->node_id);
    struct run *run = job->run = xcalloc(1, sizeof(*run));

    assert(node && job->phase == PHASE_RUNNING);
    run->job = job;
    run->record = codec_clone(&run->arena, record);
    run->limit_us = demand_limit_us(job->demand, record->started_us);
    node_attach(node, run);
}

void job_start(struct core *core, struct job *job, const struct spot *spot, int64_t now_us)
{
    const struct node *node = spot->bank->node;
    JobRecord record = JOB_RECORD__INIT;

    record.state = JOB_STATE__RUNNING;
    record.attempts = ++job->attempts;
    record.serial = ++job->serial;
    record.epoch = core->epoch;
    /* Its last attempt has nowhere to move, so silence need not end it. */
    record.lease_s = job->attempts < job->max_attempts ? core->rules.lease_s : 0;
    record.node_id = node->id;
    record.cpus = (uint32_t)spot->amount.cpus;
    record.mem_mib = (uint64_t)spot->amount.mem_mib;
    record.started_us = MAX(now_us, job->submission->submitted_us);
    record.gpu_uuids = ARENA_ARRAY(&core->effects_arena, char *, (size_t)spot->amount.gpus);
    for (const struct device *device = node->devices;
         (int64_t)record.n_gpu_uuids < spot->amount.gpus; device++) {
        assert(device < node->devices + node->inventory->n_gpus);
        if (device->bank == spot->bank && !device->run && !device->foreign) {
            record.gpu_uuids[record.n_gpu_uuids++] = device->gpu->uuid;
            record.gpu_model = device->gpu->model;
        }
    }
    job_attach_run(core, job, &record);
    job_emit(core, job, EFFECT_START);
}

void job_finish(struct core *core, struct job *job, const JobRecord *record)
{
    job_emit_record(core, job, EFFECT_END, record);
    job_set_phase(core, job, PHASE_ABSENT);
}
