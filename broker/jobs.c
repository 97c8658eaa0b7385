#include "broker/jobs.h"

#include <inttypes.h>
#include <string.h>

#include "base/clock.h"
#include "base/log.h"
#include "broker/core/billing.h"
#include "broker/disk.h"
#include "broker/members.h"
#include "proto/bill.h"
#include "proto/job_spec.h"

/* A listing goes out in pages, so that it never holds up a dispatch for long. */
enum {
    PAGE_JOBS = 2000
};

/* What neighbouring jobs of a listing have in common. */
struct describer {
    struct broker *broker;
    struct stored_submission submission;
    const Principal *owner;
    const JobSpec *spec;
    uint64_t spec_id;
};

static bool may_touch(const Principal *caller, const Principal *owner)
{
    return caller->id == owner->id ||
           (caller->claim->role == ROLE__ROLE_OPERATOR && strcmp(caller->site, owner->site) == 0);
}

static bool describer_seek(struct describer *at, uint64_t id)
{
    struct broker *broker = at->broker;

    if (at->submission.record && id - at->submission.id < at->submission.record->job_count)
        return true;
    if (!submission_of_job(broker->store, &broker->arena, id, &at->submission)) {
        at->submission.record = NULL;
        return false;
    }
    if (!at->owner || at->owner->id != at->submission.record->user_id)
        at->owner = member_by_id(broker->store, &broker->arena, at->submission.record->user_id);
    return true;
}

static const JobSpec *describer_spec(struct describer *at, uint64_t id)
{
    uint64_t spec_id = submission_spec_id(&at->submission, id);

    if (!at->spec || at->spec_id != spec_id)
        at->spec = submission_spec(at->broker->store, &at->broker->arena, &at->submission, id);
    at->spec_id = spec_id;
    return at->spec;
}

static void describe_unfinished(struct broker *broker, struct job *job, JobInfo *info)
{
    ARENA_NEW(&broker->arena, JobRecord, record, JOB_RECORD__INIT);

    queue_refresh(&broker->core.queue, broker->now_us);
    *record = job_record(job);
    info->record = record;
    info->ordinal = queue_ordinal(job);
    info->unreachable = job->run && !job->run->node->reachable;
    if (!job->run) {
        ARENA_NEW(&broker->arena, Terms, terms, TERMS__INIT);

        terms->qos = (char *)job->demand->qos->name;
        terms->account = (char *)billing_account_name(&broker->core, job);
        record->terms = terms;
        record->reason = (char *)core_wait_reason(&broker->core, job, broker->now_us);
    }
    if (job->run && job->run->warned_idle)
        info->warning = "its GPUs are idle";
    if (job->run && job->run->is_staging)
        info->warning =
            arena_printf(&broker->arena, "its files are on their way to the node (%u%%)",
                         job->run->staged_percent);
    if (job->phase == PHASE_HELD && job->serial) {
        const JobRecord *saved = store_load(broker->store, TABLE_JOBS, key_of_id(job->id),
                                            &broker->arena, &job_record__descriptor);

        record->reason = saved && *saved->reason ? saved->reason : record->reason;
    }
    if (job->phase == PHASE_WAITING) {
        struct turn turn = queue_turn(&broker->core.queue, job);

        info->turn = arena_copy(&broker->arena, turn.numbers, sizeof(turn.numbers));
        info->n_turn = TURN_NUMBERS;
    }
}

static int64_t cost_so_far(struct broker *broker, uint64_t id, const JobRecord *record)
{
    struct scan earlier = scan_prefix(broker->store, TABLE_ATTEMPTS, key_of_id(id));
    int64_t cost = bill_until(record, record->ended_us ? NEVER_US : broker->now_us);

    while (record->attempts > (record->node_id ? 1U : 0U) && scan_next(&earlier))
        cost += bill_until(scan_load(&earlier, &broker->arena, &job_record__descriptor), NEVER_US);
    return cost;
}

static JobInfo *describe(struct describer *at, uint64_t id)
{
    struct broker *broker = at->broker;
    ARENA_NEW(&broker->arena, JobInfo, info, JOB_INFO__INIT);
    const SubmissionRecord *submission = at->submission.record;
    const JobSpec *spec = describer_spec(at, id);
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
        describe_unfinished(broker, job, info);
    else
        info->record = store_load(broker->store, TABLE_JOBS, key_of_id(id), &broker->arena,
                                  &job_record__descriptor);
    if (!info->record)
        die("the end of job %" PRIu64 " is missing from the store; " BROKER_REMEDY, id);

    const struct node *node = cluster_node(&broker->core.cluster, info->record->node_id);

    info->cost = cost_so_far(broker, id, info->record);
    if (node) {
        info->node = (char *)node->name;
        info->site = node->site->name;
    }
    return info;
}

JobInfo *jobs_describe(struct broker *broker, uint64_t id)
{
    struct describer at = {.broker = broker};

    return describer_seek(&at, id) ? describe(&at, id) : NULL;
}

static bool explain_absence(struct broker *broker, uint64_t id, struct error *error)
{
    const HistoryRecord *history = store_load(broker->store, TABLE_HISTORY, key_of_id(id),
                                              &broker->arena, &history_record__descriptor);

    if (history && history->record)
        return FAIL(error,
                    "job %" PRIu64 " ended as %s and has since been pruned; see its output file",
                    id, job_state_name(history->record->state));
    if (id >= broker->restore.oldest_job_id && id < broker->restore.first_job_id)
        return FAIL(error,
                    "there is no job %" PRIu64
                    " in the backup that the broker was restored from, and no node has told of it; "
                    "see 'gpool queue --all'",
                    id);
    return FAIL(error, "there is no job %" PRIu64 "; see 'gpool queue --all'", id);
}

static bool resolve(struct describer *at, const Principal *caller, const JobRef *ref,
                    const char *verb, struct job_range *range, struct error *error)
{
    if (!ref || !describer_seek(at, ref->id))
        return explain_absence(at->broker, ref ? ref->id : 0, error);
    if (!may_touch(caller, at->owner))
        return FAIL(error, "job %" PRIu64 " belongs to %s; only they or an operator%s can %s it",
                    ref->id, member_name(at->owner),
                    strcmp(caller->site, at->owner->site) != 0 ? " of their site" : "", verb);

    uint32_t group_size = ref->id == at->submission.id ? at->submission.record->job_count : 1;
    uint32_t position = ref->index;

    *range = (struct job_range){ref->id, group_size, at->owner->id};
    if (!ref->has_index)
        return true;

    const JobSpec *spec = describer_spec(at, ref->id);

    if ((spec->n_array && !spec_array_position(spec, ref->index, &position)) ||
        position >= group_size)
        return FAIL(error, "job %" PRIu64 " has no task %u; see 'gpool queue --all'", ref->id,
                    ref->index);
    range->first += position;
    range->count = 1;
    return true;
}

/* At another site, a job has a say only over itself and over what jobs have submitted there. */
static bool is_within_reach(const struct describer *at, const struct session *session,
                            struct job_range range, struct error *error)
{
    const char *site = session->job.site;

    return !site || strcmp(site, at->owner->site) == 0 ||
           strcmp(site, at->submission.record->deputy_site) == 0 ||
           (range.first == session->job.id.job_id && range.count == 1) ||
           FAIL(error,
                "this job's credential works only at site %s, and job %" PRIu64
                " was not submitted there",
                site, range.first);
}

enum scope {
    SCOPE_OPERATORS_TOO = 0,
    SCOPE_OWNER_ONLY = 1 << 0,
    SCOPE_ONE_JOB = 1 << 1 /* even if it is the first of an array or batch */
};

static bool resolve_or_refuse(struct broker *broker, struct session *session, const JobRef *ref,
                              const char *verb, unsigned scope, struct job_range *range)
{
    struct describer at = {.broker = broker};
    struct error error;
    bool is_found = (!(scope & SCOPE_OWNER_ONLY) || !ref || !describer_seek(&at, ref->id) ||
                     at.owner->id == session->principal->id ||
                     FAIL(&error, "job %" PRIu64 " belongs to %s; only they can %s it", ref->id,
                          member_name(at.owner), verb)) &&
                    resolve(&at, session->principal, ref, verb, range, &error);

    if (is_found && scope & SCOPE_ONE_JOB)
        range->count = 1;
    if (is_found && is_within_reach(&at, session, *range, &error))
        return true;
    session_refuse(&broker->sessions, session, "%s", error.text);
    return false;
}

bool jobs_resolve(struct broker *broker, struct session *session, const JobRef *ref,
                  const char *verb, struct job_range *range)
{
    return resolve_or_refuse(broker, session, ref, verb, SCOPE_OPERATORS_TOO, range);
}

bool jobs_resolve_own(struct broker *broker, struct session *session, const JobRef *ref,
                      const char *verb, struct job_range *range)
{
    return resolve_or_refuse(broker, session, ref, verb, SCOPE_OWNER_ONLY, range);
}

bool jobs_resolve_one_own(struct broker *broker, struct session *session, uint64_t id,
                          const char *verb)
{
    JobRef ref = JOB_REF__INIT;
    struct job_range range;

    ref.id = id;
    return resolve_or_refuse(broker, session, &ref, verb, SCOPE_OWNER_ONLY | SCOPE_ONE_JOB, &range);
}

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

/* The first id from `id` on that may belong in the listing, or 0. */
static uint64_t next_candidate(struct describer *at, const JobQuery *query, uint64_t id)
{
    const struct broker *broker = at->broker;
    struct scan later = scan_from(broker->store, TABLE_SUBMISSIONS, key_of_id(id));

    if (query->n_ids)
        return first_from(query->ids, query->n_ids, id);
    if (query->finished_too && describer_seek(at, id))
        return id;
    if (query->finished_too)
        return scan_next(&later) ? key_last_id(&later.key) : 0;

    const struct job *job = core_job_from(&broker->core, id);

    return job ? job->id : 0;
}

void handle_list_jobs(struct broker *broker, struct session *session, const Message *message)
{
    const JobQuery *query = message->list_jobs;
    struct describer at = {.broker = broker};
    JobList list = JOB_LIST__INIT;
    uint64_t id = next_candidate(&at, query, MAX(query->from_id, 1));
    uint64_t last_id = query->last_id ? query->last_id : UINT64_MAX;
    struct error error;

    list.jobs = ARENA_ARRAY(&broker->arena, JobInfo *, PAGE_JOBS);
    for (int steps = 0; id && id <= last_id && steps < PAGE_JOBS; steps++) {
        session_charge_rows(session, 1);
        if (!describer_seek(&at, id)) {
            id = id < UINT64_MAX ? next_candidate(&at, query, id + 1) : 0;
            continue;
        }
        if (*query->user && !name_means(query->user, at.owner->claim->name, at.owner->site)) {
            id = next_candidate(&at, query, at.submission.id + at.submission.record->job_count);
            continue;
        }

        JobInfo *info = describe(&at, id);

        if (!info->record->ended_us || info->record->ended_us >= query->ended_since_us)
            list.jobs[list.n_jobs++] = info;
        info->record->receipt = NULL;

        /* A cause of failure can name the user's files. */
        if ((info->record->state == JOB_STATE__FAILED || info->record->held) &&
            (!may_touch(session->principal, at.owner) ||
             !is_within_reach(&at, session, (struct job_range){id, 1}, &error)))
            info->record->reason = info->record->held ? "JobHeldUser" : "";
        id = next_candidate(&at, query, id + 1);
    }
    list.next_id = id <= last_id ? id : 0;
    list.now_us = broker->now_us;
    session_send(&broker->sessions, session, MESSAGE_OF(JOBS, jobs, &list));
}

static void add_earlier_attempts(struct broker *broker, JobInfo *info)
{
    struct scan scan = scan_prefix(broker->store, TABLE_ATTEMPTS, key_of_id(info->id));

    info->earlier = ARENA_ARRAY(&broker->arena, EarlierAttempt *, MOST_ATTEMPTS);
    while (info->n_earlier < MOST_ATTEMPTS && scan_next(&scan)) {
        ARENA_NEW(&broker->arena, EarlierAttempt, attempt, EARLIER_ATTEMPT__INIT);

        attempt->record = scan_load(&scan, &broker->arena, &job_record__descriptor);

        const struct node *node = cluster_node(&broker->core.cluster, attempt->record->node_id);

        attempt->node = (char *)node->name;
        attempt->site = node->site->name;
        info->earlier[info->n_earlier++] = attempt;
    }
}

void handle_show(struct broker *broker, struct session *session, const Message *message)
{
    struct describer at = {.broker = broker};
    JobList list = JOB_LIST__INIT;
    struct job_range range;

    if (!resolve_or_refuse(broker, session, message->show, "read", SCOPE_ONE_JOB, &range) ||
        !describer_seek(&at, range.first))
        return;

    JobInfo *info = describe(&at, range.first);
    const JobContext *context =
        store_load(broker->store, TABLE_CONTEXTS, key_of_id(at.submission.id), &broker->arena,
                   &job_context__descriptor);
    struct job_names names = {
        info->id, (uint32_t)(info->id - at.submission.id), at.owner->claim->name,
        *info->node ? arena_strdup(&broker->arena, name_split(info->node).name) : "%N",
        at.submission.record->spec_count > 1};

    info->spec = arena_copy(&broker->arena, at.spec, sizeof(JobSpec));
    info->spec->n_argv = 0;
    if (context->script.len) {
        const char *name = blob_text(&broker->arena, at.spec->argv[0]);

        info->script = blob_of_text(
            *name == '/' ? name
                         : arena_printf(&broker->arena, "%s/%s",
                                        blob_text(&broker->arena, context->directory), name));
    }
    info->n_argv = at.spec->n_argv;
    info->argv = at.spec->argv;
    info->directory = at.spec->directory.len ? at.spec->directory : context->directory;
    info->output = blob_of_text(spec_output_path(&broker->arena, at.spec, STREAM_OUT, &names));
    info->error = blob_of_text(spec_output_path(&broker->arena, at.spec, STREAM_ERR, &names));
    add_earlier_attempts(broker, info);
    session_charge_rows(session, protobuf_c_message_get_packed_size(&context->base) / ROW_BYTES);
    list.n_jobs = 1;
    list.jobs = &info;
    list.currency = (char *)broker->core.rules->currency;
    list.now_us = broker->now_us;
    session_send(&broker->sessions, session, MESSAGE_OF(JOBS, jobs, &list));
}

void handle_why(struct broker *broker, struct session *session, const Message *message)
{
    Explanation out = EXPLANATION__INIT;
    struct job_range range;
    uint64_t id;

    if (!jobs_resolve(broker, session, message->why, "ask about", &range))
        return;
    if (disk_allows_starts(broker))
        core_schedule(&broker->core, broker->now_us);
    broker_apply(broker);
    /* Of an array or batch, the first that waits. */
    for (id = range.first; id < range.first + range.count; id++)
        if (core_job(&broker->core, id) && !core_job(&broker->core, id)->run)
            break;
    if (id < range.first + range.count)
        core_explain(&broker->core, core_job(&broker->core, id), broker->now_us, &broker->arena,
                     &out);
    out.job = jobs_describe(broker, id < range.first + range.count ? id : range.first);
    session_charge_rows(session, tree_size(&broker->core.queue.users) +
                                     tree_size(&broker->core.cluster.nodes));
    session_send(&broker->sessions, session, MESSAGE_OF(EXPLANATION, explanation, &out));
}
