#include "broker/service/job_info.h"

#include <inttypes.h>

#include "base/clock.h"
#include "base/log.h"
#include "broker/core/fit/accounts.h"
#include "broker/core/jobs/dependencies.h"
#include "broker/core/model/measured_time.h"
#include "broker/db/members.h"
#include "proto/model/cost.h"
#include "proto/model/job_spec.h"

bool job_info_reader_seek(struct job_info_reader *at, uint64_t id)
{
    struct broker *broker = at->broker;

    if (at->submission.record && id - at->submission.id < at->submission.record->job_count)
        return true;
    if (!submission_of_job(broker->store, at->arena, id, &at->submission)) {
        at->submission.record = NULL;
        return false;
    }
    if (!at->owner || at->owner->id != at->submission.record->user_id)
        at->owner = member_by_id(broker->store, at->arena, at->submission.record->user_id);
    return true;
}

const JobSpec *job_info_reader_spec(struct job_info_reader *at, uint64_t id)
{
    uint64_t spec_id = submission_spec_id(&at->submission, id);

    if (!at->spec || at->spec_id != spec_id)
        at->spec = submission_spec(at->broker->store, at->arena, &at->submission, id);
    at->spec_id = spec_id;
    return at->spec;
}

static void describe_unfinished(struct broker *broker, struct arena *arena, struct job *job,
                                JobInfo *info)
{
    ARENA_NEW(arena, JobRecord, record, JOB_RECORD__INIT);

    queue_refresh(&broker->core.queue, broker->now_us);
    *record = job->run ? measured_time_record(job->run, broker->now_us) : job_record(job);
    info->record = record;
    info->ordinal = queue_ordinal(job);
    info->unreachable = job->run && !job->run->node->reachable;
    if (!job->run) {
        ARENA_NEW(arena, Terms, terms, TERMS__INIT);

        terms->qos = (char *)job->request->qos->name;
        terms->account = (char *)billing_account_name(&broker->core, job);
        record->terms = terms;
        record->reason = (char *)core_wait_reason(&broker->core, job, broker->now_us);
    }
    info->is_restored = job->is_restored;
    if (job_is_blocked(job))
        info->warning = (char *)dependency_sets_cause(&broker->core, arena, job);
    else if (job->is_restored && !job->run)
        info->warning = "it comes from a backup, and starts only after 'gpool release'";
    if (job->run && job->run->warned_idle)
        info->warning = "its GPUs are idle";
    if (job->run && job->run->is_frozen)
        info->warning = "it is frozen until it is certain that no other node runs it";
    if (job->run && job->run->is_staging)
        info->warning = arena_printf(arena, "its files are on their way to the node (%u%%)",
                                     job->run->staged_percent);
    if (job->phase == PHASE_HELD && job->serial) {
        const JobRecord *saved = store_load(broker->store, TABLE_JOBS, key_of_id(job->id), arena,
                                            &job_record__descriptor);

        record->reason = saved && *saved->reason ? saved->reason : record->reason;
    }
    if (job->phase == PHASE_WAITING) {
        struct sort_key turn = queue_sort_key(&broker->core.queue, job);

        info->turn = arena_copy(arena, turn.numbers, sizeof(turn.numbers));
        info->n_turn = SORT_KEY_PARTS;
    }
}

static int64_t cost_so_far(struct broker *broker, struct arena *arena, uint64_t id,
                           const JobRecord *record)
{
    struct scan earlier = scan_prefix(broker->store, TABLE_ATTEMPTS, key_of_id(id));
    int64_t cost = cost_until(record, NEVER_US);

    while (record->attempts > (record->node_id ? 1U : 0U) && scan_next(&earlier))
        cost += cost_until(scan_load(&earlier, arena, &job_record__descriptor), NEVER_US);
    return cost;
}

JobInfo *job_info_reader_info(struct job_info_reader *at, uint64_t id)
{
    struct broker *broker = at->broker;
    ARENA_NEW(at->arena, JobInfo, info, JOB_INFO__INIT);
    const SubmissionRecord *submission = at->submission.record;
    const JobSpec *spec = job_info_reader_spec(at, id);
    struct job *job = core_job(&broker->core, id);

    info->id = id;
    info->user = member_name(at->owner);
    info->user_site = at->owner->site;
    info->name = spec->name;
    info->resources = spec->resources;
    info->submitted_us = submission->submitted_us;
    info->in_array = spec->n_array > 0;
    info->throttle = spec->throttle;
    info->comment = spec->comment;
    if (info->in_array || submission->job_count > 1) {
        info->group_id = at->submission.id;
        info->group_size = submission->job_count;
        info->index = spec_array_index(spec, (uint32_t)(id - at->submission.id));
    }
    if (job)
        describe_unfinished(broker, at->arena, job, info);
    else
        info->record = store_load(broker->store, TABLE_JOBS, key_of_id(id), at->arena,
                                  &job_record__descriptor);
    if (!info->record)
        die("the end of job %" PRIu64 " is missing from the store; " BROKER_REMEDY, id);

    const struct node *node = cluster_node(&broker->core.cluster, info->record->node_id);

    info->cost = cost_so_far(broker, at->arena, id, info->record);
    if (node) {
        info->node = (char *)node->name;
        info->site = node->site->name;
    }
    return info;
}

JobInfo *job_info_load(struct broker *broker, struct arena *arena, uint64_t id)
{
    struct job_info_reader at = {broker, arena};

    return job_info_reader_seek(&at, id) ? job_info_reader_info(&at, id) : NULL;
}
