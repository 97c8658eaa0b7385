/* Listing jobs, showing one job in full, and explaining why a job waits. */
#include <string.h>

#include "broker/api/availability.h"
#include "broker/api/handlers.h"
#include "broker/api/job_access.h"
#include "broker/db/members.h"
#include "broker/db/submissions.h"
#include "broker/service/job_info.h"
#include "proto/model/job_spec.h"

/* A listing goes out in pages, so that it never holds up a dispatch for long. */
enum {
    PAGE_JOBS = 2000
};

static uint64_t first_from(const uint64_t *ascending, size_t count, uint64_t id)
{
    size_t low = 0;

    for (size_t high = count, middle; low < high;) {
        middle = low + (high - low) / 2;
        if (ascending[middle] < id)
            low = middle + 1;
        else
            high = middle;
    }
    return low < count ? ascending[low] : 0;
}

/* Returns the first id from `id` on that may belong in the listing, or 0. */
static uint64_t next_candidate(struct job_info_reader *at, const JobQuery *query, uint64_t id)
{
    const struct broker *broker = at->broker;
    struct scan later = scan_from(broker->store, TABLE_SUBMISSIONS, key_of_id(id));

    if (query->n_ids)
        return first_from(query->ids, query->n_ids, id);
    if (query->finished_too && job_info_reader_seek(at, id))
        return id;
    if (query->finished_too)
        return scan_next(&later) ? key_last_id(&later.key) : 0;

    const struct job *job = core_job_from(broker->core, id);

    return job ? job->id : 0;
}

void handle_list_jobs(const struct request *request)
{
    const JobQuery *query = request->message->list_jobs;
    struct job_info_reader at = {request->broker, request->arena};
    JobList list = JOB_LIST__INIT;
    uint64_t id = next_candidate(&at, query, MAX(query->from_id, 1));
    uint64_t last_id = query->last_id ? query->last_id : UINT64_MAX;

    list.jobs = ARENA_ARRAY(request->arena, JobInfo *, PAGE_JOBS);
    for (int steps = 0; id && id <= last_id && steps < PAGE_JOBS; steps++) {
        session_charge_rows(request->session, 1);
        if (!job_info_reader_seek(&at, id)) {
            id = id < UINT64_MAX ? next_candidate(&at, query, id + 1) : 0;
            continue;
        }
        if (*query->user &&
            (strcmp(name_split(query->user).name, at.owner->claim->name) != 0 ||
             !member_filter_covers(request->broker->store, request->session->principal, query->user,
                                   at.owner->site))) {
            id = next_candidate(&at, query, at.submission.id + at.submission.record->job_count);
            continue;
        }

        JobInfo *info = job_info_reader_info(&at, id);

        if (!info->record->ended_us || info->record->ended_us >= query->ended_since_us)
            list.jobs[list.n_jobs++] = info;
        info->record->receipt = NULL;
        info->record->ending = NULL;

        /* The cause of a failure or a hold can name the user's files, so others do not see it. */
        if ((info->record->state == JOB_STATE__FAILED || info->record->held) &&
            !jobs_may_read(&at, request->session, id))
            info->record->reason = info->record->held ? "JobHeldUser" : "";
        id = next_candidate(&at, query, id + 1);
    }
    list.next_id = id <= last_id ? id : 0;
    list.now_us = request->broker->now_us;
    reply(request, MESSAGE_OF(JOBS, jobs, &list));
}

static void add_earlier_attempts(struct broker *broker, JobInfo *info)
{
    struct scan scan = scan_prefix(broker->store, TABLE_ATTEMPTS, key_of_id(info->id));

    info->earlier = ARENA_ARRAY(&broker->arena, EarlierAttempt *, MOST_ATTEMPTS);
    while (info->n_earlier < MOST_ATTEMPTS && scan_next(&scan)) {
        ARENA_NEW(&broker->arena, EarlierAttempt, attempt, EARLIER_ATTEMPT__INIT);

        attempt->record = scan_load(&scan, &broker->arena, &job_record__descriptor);

        const struct node *node = core_node(broker->core, attempt->record->node_id);

        attempt->node = (char *)node->name;
        attempt->site = node->site->name;
        job_record_add_signer(broker->store, &broker->arena, attempt->record);
        info->earlier[info->n_earlier++] = attempt;
    }
}

void handle_show(const struct request *request)
{
    struct broker *broker = request->broker;
    struct job_info_reader at = {broker, request->arena};
    JobList list = JOB_LIST__INIT;
    struct job_range range;

    if (!jobs_resolve_one(request, request->message->show, "read", &range) ||
        !job_info_reader_seek(&at, range.first))
        return;

    JobInfo *info = job_info_reader_info(&at, range.first);

    /* The site "" matches no site, so the environment is left out. */
    info->signed_job =
        submission_assignment(broker->store, request->arena, range.first, info->record, "");
    job_record_add_signer(broker->store, request->arena, info->record);
    add_earlier_attempts(broker, info);
    session_charge_rows(request->session, info->signed_job->context.len / ROW_BYTES);
    list.n_jobs = 1;
    list.jobs = &info;
    list.currency = (char *)core_rules(broker->core)->currency;
    list.now_us = broker->now_us;
    reply(request, MESSAGE_OF(JOBS, jobs, &list));
}

static bool is_for_any_site(struct broker *broker, struct arena *arena, uint64_t id)
{
    struct stored_submission submission;

    return submission_of_job(broker->store, arena, id, &submission) &&
           submission_spec(broker->store, arena, &submission, id)->any_site;
}

void handle_why(const struct request *request)
{
    struct broker *broker = request->broker;
    Explanation out = EXPLANATION__INIT;
    struct job_range range;
    uint64_t id;

    if (!jobs_resolve(request, request->message->why, "ask about", &range) ||
        !availability_prepare(request))
        return;
    /* For an array or batch, explain the first job that is not running or finished. */
    for (id = range.first; id < range.first + range.count; id++)
        if (core_job(broker->core, id) && !core_job(broker->core, id)->run)
            break;
    if (id < range.first + range.count)
        core_explain(broker->core, core_job(broker->core, id),
                     is_for_any_site(broker, request->arena, id), broker->now_us, request->arena,
                     &out);
    out.job =
        job_info_load(broker, request->arena, id < range.first + range.count ? id : range.first);
    session_charge_rows(request->session,
                        core_totals(broker->core).users + core_totals(broker->core).nodes);
    reply(request, MESSAGE_OF(EXPLANATION, explanation, &out));
}
