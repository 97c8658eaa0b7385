#include "broker/service/job_info.h"

#include <inttypes.h>

#include "base/clock.h"
#include "base/log.h"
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
    core_describe_job(broker->core, job, broker->now_us, arena, info);
    /* If a job was held after an attempt, only its saved record says why. */
    if (job->phase == PHASE_HELD && job->serial) {
        const JobRecord *saved = store_load(broker->store, TABLE_JOBS, key_of_id(job->id), arena,
                                            &job_record__descriptor);

        if (saved && *saved->reason)
            info->record->reason = saved->reason;
    }
}

static int64_t cost_so_far(struct store *store, struct arena *arena, uint64_t id,
                           const JobRecord *record)
{
    struct scan earlier = scan_prefix(store, TABLE_ATTEMPTS, key_of_id(id));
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
    struct job *job = core_job(broker->core, id);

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

    const struct node *node = core_node(broker->core, info->record->node_id);

    info->cost = cost_so_far(broker->store, at->arena, id, info->record);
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

void job_record_add_signer(struct store *store, struct arena *arena, const JobRecord *record)
{
    SignedEnding *ending = record->ending;
    const Principal *worker = ending && ending->signer.len == KEY_BYTES
                                  ? member_by_transport_key(store, arena, ending->signer.data)
                                  : NULL;

    if (worker)
        ending->worker = worker->certificate;
}

/* The core remembers the site, so that each user's large record is read only once. */
const char *job_info_user_site(struct broker *broker, uint32_t user_id)
{
    const struct user *user = core_user(broker->core, user_id);

    if (!user->site)
        core_set_user_site(broker->core, user_id,
                           member_by_id(broker->store, &broker->arena, user_id)->site);
    return user->site->name;
}
