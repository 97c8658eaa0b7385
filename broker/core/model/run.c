#include "broker/core/model/run.h"
#include "broker/core/model/group_index.h"
#include "broker/core/model/job.h"
#include "proto/model/job_spec.h"
#include <assert.h>
#include <utlist.h>

struct amount run_holds_in(const struct run *run, const struct gpu_group *group)
{
    return (struct amount){run->group == group ? run->held.gpus : 0, run->held.cpus,
                           run->held.mem_mib};
}

int64_t run_end_us(const struct run *run, int64_t now_us)
{
    return MAX(run->expected_end_us > now_us ? run->expected_end_us : run->limit_us, now_us + 1);
}

bool run_is_over(const struct run *run, int64_t now_us, int64_t time_us)
{
    return run_end_us(run, now_us) <= time_us;
}

void node_attach(struct node *node, struct run *run)
{
    run->node = node;
    run->group = &node->groups[0];
    run->held = (struct amount){0, run->record->cpus, (int64_t)run->record->mem_mib};
    for (size_t i = 0; i < run->record->n_gpu_uuids; i++) {
        struct device *device = node_device(node, run->record->gpu_uuids[i]);

        if (!device || !device->group)
            continue;
        assert(!device->run);
        device->run = run;
        device->group->free_gpus -= !device->foreign;
        run->group = device->group;
        run->held.gpus += !device->foreign;
    }
    DL_APPEND(node->runs, run);
    gpu_group_take(run->group, (struct amount){0, run->held.cpus, run->held.mem_mib});
}

void node_detach(struct run *run)
{
    struct node *node = run->node;

    for (size_t i = 0; i < node->inventory->n_gpus; i++) {
        if (node->devices[i].run == run) {
            node->devices[i].run = NULL;
            node->devices[i].group->free_gpus += !node->devices[i].foreign;
        }
    }
    DL_DELETE(node->runs, run);
    gpu_group_take(run->group, (struct amount){0, -run->held.cpus, -run->held.mem_mib});
}

bool run_is_cancelled(const struct run *run)
{
    return *run->record->reason && !run->record->preempted;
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

/* By the records, since a GPU that the node does not list now may come back. */
bool node_has_gpus_free(const struct node *node, const JobRecord *record, const struct job *job)
{
    const struct run *run;

    DL_FOREACH (node->runs, run)
        if (run->job != job && share_a_gpu(run->record, record))
            return false;
    return true;
}
