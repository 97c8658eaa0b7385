#include "broker/api/job_access.h"

#include <inttypes.h>
#include <string.h>

#include "broker/db/members.h"
#include "proto/model/job_spec.h"

static bool may_act_on(const Principal *caller, const Principal *owner)
{
    return caller->id == owner->id ||
           (caller->claim->role == ROLE__ROLE_OPERATOR && strcmp(caller->site, owner->site) == 0);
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
        return FAIL(
            error,
            "there is no job %" PRIu64
            " in the backup that the broker was restored from, and no node has reported it; "
            "see 'gpool queue --all'",
            id);
    return FAIL(error, "there is no job %" PRIu64 "; see 'gpool queue --all'", id);
}

static bool resolve(struct job_info_reader *at, const Principal *caller, const JobRef *ref,
                    const char *verb, struct job_range *range, struct error *error)
{
    if (!ref || !job_info_reader_seek(at, ref->id))
        return explain_absence(at->broker, ref ? ref->id : 0, error);
    if (!may_act_on(caller, at->owner))
        return FAIL(error, "job %" PRIu64 " belongs to %s; only they or an operator%s can %s it",
                    ref->id, name_for(at->broker, caller, member_name(at->owner)),
                    strcmp(caller->site, at->owner->site) != 0 ? " of their site" : "", verb);

    uint32_t group_size = ref->id == at->submission.id ? at->submission.record->job_count : 1;
    uint32_t position = ref->index;

    *range = (struct job_range){ref->id, group_size, at->owner->id};
    if (!ref->has_index)
        return true;

    const JobSpec *spec = job_info_reader_spec(at, ref->id);

    if ((spec->n_array && !spec_array_position(spec, ref->index, &position)) ||
        position >= group_size)
        return FAIL(error, "job %" PRIu64 " has no task %u; see 'gpool queue --all'", ref->id,
                    ref->index);
    range->first += position;
    range->count = 1;
    return true;
}

/*
 * A job that runs outside its user's site may act only on itself, and on jobs that were submitted
 * by jobs at that site.
 */
static bool credential_covers(const struct job_info_reader *at, const struct session *session,
                              struct job_range range, struct error *error)
{
    const char *site = session->client.job_site;

    return !site || strcmp(site, at->owner->site) == 0 ||
           strcmp(site, at->submission.record->delegating_site) == 0 ||
           (range.first == session->client.attempt_id.job_id && range.count == 1) ||
           FAIL(error,
                "this job's credential works only at site %s, and job %" PRIu64
                " was not submitted there",
                site, range.first);
}

enum scope {
    SCOPE_OPERATORS_TOO = 0,
    SCOPE_OWNER_ONLY = 1 << 0,
    SCOPE_ONE_JOB = 1 << 1 /* even if the id is that of an array or batch */
};

static bool resolve_or_refuse(const struct request *request, const JobRef *ref, const char *verb,
                              unsigned scope, struct job_range *range)
{
    struct session *session = request->session;
    struct job_info_reader at = {request->broker, request->arena};
    struct error error;
    bool is_found = (!(scope & SCOPE_OWNER_ONLY) || !ref || !job_info_reader_seek(&at, ref->id) ||
                     at.owner->id == session->principal->id ||
                     FAIL(&error, "job %" PRIu64 " belongs to %s; only they can %s it", ref->id,
                          name_for(at.broker, session->principal, member_name(at.owner)), verb)) &&
                    resolve(&at, session->principal, ref, verb, range, &error);

    if (is_found && scope & SCOPE_ONE_JOB)
        range->count = 1;
    if (is_found && credential_covers(&at, session, *range, &error))
        return true;
    refuse(request, "%s", error.text);
    return false;
}

bool jobs_resolve(const struct request *request, const JobRef *ref, const char *verb,
                  struct job_range *range)
{
    return resolve_or_refuse(request, ref, verb, SCOPE_OPERATORS_TOO, range);
}

bool jobs_resolve_own(const struct request *request, const JobRef *ref, const char *verb,
                      struct job_range *range)
{
    return resolve_or_refuse(request, ref, verb, SCOPE_OWNER_ONLY, range);
}

bool jobs_resolve_one_own(const struct request *request, uint64_t id, const char *verb)
{
    JobRef ref = JOB_REF__INIT;
    struct job_range range;

    ref.id = id;
    return resolve_or_refuse(request, &ref, verb, SCOPE_OWNER_ONLY | SCOPE_ONE_JOB, &range);
}

bool jobs_resolve_one(const struct request *request, const JobRef *ref, const char *verb,
                      struct job_range *range)
{
    return resolve_or_refuse(request, ref, verb, SCOPE_ONE_JOB, range);
}

bool jobs_may_read(const struct job_info_reader *at, const struct session *session, uint64_t id)
{
    struct error error;

    return may_act_on(session->principal, at->owner) &&
           credential_covers(at, session, (struct job_range){id, 1}, &error);
}

static bool is_at_other_site(const struct session *session, const struct job *job)
{
    return session->client.job_site && job && job->run &&
           strcmp(job->run->node->site->name, session->client.job_site) != 0;
}

bool jobs_check_sites(const struct request *request, struct job_range range)
{
    struct session *session = request->session;

    for (uint64_t id = range.first; session->client.job_site && id < range.first + range.count;
         id++) {
        if (!is_at_other_site(session, core_job(request->broker->core, id)))
            continue;
        refuse(request,
               "this job's credential works only at site %s, and job %" PRIu64 " runs at another",
               session->client.job_site, id);
        return false;
    }
    return true;
}
