#include "broker/core/model/run.h"

#include <assert.h>
#include <string.h>
#include <utlist.h>

#include "broker/core/model/group_index.h"
#include "broker/core/model/job.h"
#include "proto/model/codec.h"
#include "proto/model/job_spec.h"

void allocation_choose_devices(struct allocation *allocation, struct arena *arena)
{
    const struct node *node = allocation->node;
    size_t wanted = (size_t)whole_gpus(allocation->amount.milligpus);

    allocation->devices = ARENA_ARRAY(arena, struct device *, wanted);
    allocation->device_count = 0;
    for (struct device *device = node->devices; allocation->device_count < wanted; device++) {
        assert(device < node->devices + node->inventory->n_gpus);
        if (device->group == allocation->group && device_is_unused(device))
            allocation->devices[allocation->device_count++] = device;
    }
}

enum stop_cause attempt_stop_cause(const JobRecord *attempt)
{
    if (attempt->state != JOB_STATE__RUNNING || !*attempt->reason)
        return STOP_NONE;
    if (!attempt->preempted)
        return STOP_CANCEL;
    return attempt->requeued ? STOP_REQUEUE : STOP_PREEMPT;
}

static void derive_state(struct run *run)
{
    run->stop_cause = attempt_stop_cause(run->record);
    run->state = run->stop_cause == STOP_NONE ? RUN_RUNNING : RUN_STOPPING;
}

void run_mark_stopping(struct run *run, enum stop_cause cause, const char *actor,
                       const char *reason)
{
    JobRecord *record = run->record;

    record->reason = arena_strdup(&run->arena, reason);
    record->ended_by = arena_strdup(&run->arena, actor);
    record->preempted = cause != STOP_CANCEL;
    record->requeued = cause == STOP_REQUEUE;
    derive_state(run);
    assert(run->stop_cause == cause);
}

/* A GPU in foreign use counts neither as free nor as held by a run. */
static int64_t counted_milligpus(const struct device *device)
{
    return device->foreign ? 0 : WHOLE_GPU;
}

static void take_device(struct allocation *allocation, struct device *device)
{
    assert(!device->used_milligpus);
    device->used_milligpus += WHOLE_GPU;
    VEC_PUSH(device->runs, allocation->run);
    device->group->free_milligpus -= counted_milligpus(device);
    allocation->group = device->group;
    allocation->amount.milligpus += counted_milligpus(device);
    allocation->devices[allocation->device_count++] = device;
}

static void release_device(const struct run *run, struct device *device)
{
    for (size_t i = device->runs.len; i-- > 0;)
        if (device->runs.items[i] == run)
            VEC_DROP(device->runs, i);
    device->used_milligpus -= WHOLE_GPU;
    device->group->free_milligpus += counted_milligpus(device);
}

void allocation_attach(struct allocation *allocation)
{
    const JobRecord *record = allocation->run->record;
    struct node *node = allocation->node;
    struct amount host = {0, record->cpus, (int64_t)record->mem_mib};

    allocation->group = &node->groups[0];
    allocation->amount = host;
    allocation->device_count = 0;
    for (size_t i = 0; i < record->n_gpu_uuids; i++) {
        struct device *device = node_device(node, record->gpu_uuids[i]);

        /* The GPU may have disappeared or become faulty since the dispatch. */
        if (device && device->group)
            take_device(allocation, device);
    }
    DL_APPEND(node->allocations, allocation);
    gpu_group_take(allocation->group, host);
}

struct run *run_create(struct job *job, struct node *node, const JobRecord *record,
                       int64_t limit_us, int64_t expected_end_us)
{
    struct run *run = xcalloc(1, sizeof(*run));

    run->job = job;
    run->node = node;
    run->record = codec_clone(&run->arena, record);
    run->allocation_count = 1;
    run->allocations = ARENA_ARRAY(&run->arena, struct allocation, run->allocation_count);
    run->allocations[0] = (struct allocation){
        node, .devices = ARENA_ARRAY(&run->arena, struct device *, record->n_gpu_uuids),
        .run = run};
    run->limit_us = limit_us;
    run->expected_end_us = MIN(limit_us, expected_end_us);
    run->counted_from_us = record->started_us;
    derive_state(run);
    allocation_attach(&run->allocations[0]);
    return run;
}

void run_destroy(struct run *run)
{
    for (size_t i = 0; i < run->allocation_count; i++) {
        struct allocation *each = &run->allocations[i];

        DL_DELETE(each->node->allocations, each);
        for (size_t gpu = 0; gpu < each->device_count; gpu++)
            release_device(run, each->devices[gpu]);
        gpu_group_take(each->group, (struct amount){0, -each->amount.cpus, -each->amount.mem_mib});
    }
    arena_free(&run->arena);
    free(run);
}

struct amount run_holds(const struct run *run)
{
    struct amount sum = {0};

    for (size_t i = 0; i < run->allocation_count; i++)
        sum = amount_plus(sum, run->allocations[i].amount);
    return sum;
}

struct amount allocation_amount_in(const struct allocation *allocation,
                                   const struct gpu_group *group)
{
    return (struct amount){allocation->group == group ? allocation->amount.milligpus : 0,
                           allocation->amount.cpus, allocation->amount.mem_mib};
}

int64_t run_end_us(const struct run *run, int64_t now_us)
{
    return MAX(run->expected_end_us > now_us ? run->expected_end_us : run->limit_us, now_us + 1);
}

bool run_is_over(const struct run *run, int64_t now_us, int64_t time_us)
{
    return run_end_us(run, now_us) <= time_us;
}

bool run_is_being_preempted(const struct run *run)
{
    return run->stop_cause == STOP_PREEMPT || run->stop_cause == STOP_REQUEUE;
}

bool run_is_listed(const struct run *run, AttemptId *const *held, size_t held_count)
{
    AttemptId id = attempt_id_of(run->job->id, run->record);

    for (size_t i = 0; i < held_count; i++)
        if (attempt_id_equal(held[i], &id))
            return true;
    return false;
}

bool run_is_borrowed(const struct run *run)
{
    return run->job->request->origin && run->job->request->origin != run->node->site;
}

static bool share_a_gpu(const JobRecord *a, const JobRecord *b)
{
    for (size_t i = 0; i < a->n_gpu_uuids; i++)
        for (size_t j = 0; j < b->n_gpu_uuids; j++)
            if (strcmp(a->gpu_uuids[i], b->gpu_uuids[j]) == 0)
                return true;
    return false;
}

/* This compares records and not devices, since a GPU that the node does not list may come back. */
bool node_has_gpus_free(const struct node *node, const JobRecord *record, const struct job *job)
{
    const struct allocation *allocation;

    DL_FOREACH (node->allocations, allocation)
        if (allocation->run->job != job && share_a_gpu(allocation->run->record, record))
            return false;
    return true;
}
