/*
 * Lists the attempts that have run, pruned or not. The client adds them up for reports and audits.
 */
#include <string.h>
#include <strings.h>

#include "broker/api/handlers.h"
#include "broker/db/members.h"
#include "broker/db/submissions.h"
#include "broker/service/ledger.h"

enum {
    PAGE_JOBS = 1000
};

struct report {
    struct broker *broker;
    const Principal *caller, *user;
    const UsageQuery *query;
    VEC(UsageRow *) rows;
    VEC(Certificate *) signers;
    VEC(uint32_t) signer_ids;
};

/*
 * Returns the place, from 1, of the node's certificate among the page's signers, adding it if new.
 */
static uint32_t signer_number(struct report *report, uint32_t node_id)
{
    for (size_t i = 0; i < report->signer_ids.len; i++)
        if (report->signer_ids.items[i] == node_id)
            return (uint32_t)i + 1;
    VEC_PUSH(report->signer_ids, node_id);
    VEC_PUSH(report->signers,
             member_by_id(report->broker->store, &report->broker->arena, node_id)->certificate);
    return (uint32_t)report->signers.len;
}

static bool is_open_to_caller(const struct report *report, const UsageRow *row, uint32_t user_id)
{
    const Principal *caller = report->caller;
    const Terms *terms = row->record->terms;

    return user_id == caller->id ||
           ledger_is_open_to(core_rules(report->broker->core), caller,
                             terms ? terms->account : "") ||
           (caller->claim->role == ROLE__ROLE_OPERATOR &&
            (strcmp(caller->site, row->site) == 0 || strcmp(caller->site, row->user_site) == 0));
}

static bool is_asked_for(const char *typed, const UsageRow *row)
{
    struct name_parts parts = name_split(typed);

    return !*typed || (strcasecmp(parts.name, name_split(row->user).name) == 0 &&
                       (!*parts.site || strcmp(parts.site, row->user_site) == 0));
}

/* Returns the first job id from `id` on that has a record, or 0. */
static uint64_t next_recorded(struct store *store, uint64_t id)
{
    struct scan jobs = scan_from(store, TABLE_JOBS, key_of_id(id));
    struct scan history = scan_from(store, TABLE_HISTORY, key_of_id(id));
    uint64_t kept = scan_next(&jobs) ? key_last_id(&jobs.key) : UINT64_MAX;
    uint64_t pruned = scan_next(&history) ? key_last_id(&history.key) : UINT64_MAX;

    return MIN(kept, pruned) == UINT64_MAX ? 0 : MIN(kept, pruned);
}

/*
 * Returns the job as a HistoryRecord. While its submission is being pruned, it has no user or name.
 */
static HistoryRecord *history_of(struct broker *broker, uint64_t id)
{
    struct arena *arena = &broker->arena;
    HistoryRecord *pruned =
        store_load(broker->store, TABLE_HISTORY, key_of_id(id), arena, &history_record__descriptor);
    const struct job *job = core_job(broker->core, id);
    struct stored_submission submission;

    if (pruned)
        return pruned;

    ARENA_NEW(arena, HistoryRecord, history, HISTORY_RECORD__INIT);

    history->record =
        store_load(broker->store, TABLE_JOBS, key_of_id(id), arena, &job_record__descriptor);
    if (job)
        *history->record = core_job_record(job, broker->now_us);
    if (submission_of_job(broker->store, arena, id, &submission)) {
        struct arena of_spec = {0};

        history->user_id = submission.record->user_id;
        history->submitted_us = submission.record->submitted_us;
        history->name =
            arena_strdup(arena, submission_spec(broker->store, &of_spec, &submission, id)->name);
        arena_free(&of_spec);
    }
    return history;
}

static void add_row(struct report *report, uint64_t id, const HistoryRecord *job,
                    JobRecord *attempt)
{
    struct broker *broker = report->broker;
    const UsageQuery *query = report->query;
    const struct node *node = attempt ? core_node(broker->core, attempt->node_id) : NULL;

    if (!node || (attempt->ended_us && attempt->ended_us < query->since_us) ||
        (query->until_us && attempt->started_us >= query->until_us) ||
        (*query->site && strcmp(query->site, node->site->name) != 0))
        return;
    if (job->user_id && (!report->user || report->user->id != job->user_id))
        report->user = member_by_id(broker->store, &broker->arena, job->user_id);

    ARENA_NEW(&broker->arena, UsageRow, row, USAGE_ROW__INIT);

    row->job_id = id;
    row->user = job->user_id ? member_name(report->user) : "";
    row->user_site = job->user_id ? report->user->site : "";
    row->name = job->name;
    row->node = (char *)node->name;
    row->site = node->site->name;
    row->submitted_us = job->submitted_us;
    row->record = attempt;
    /* The reason is left out, since it can name the user's files. */
    attempt->reason = "";
    attempt->ending = NULL;
    if (!is_asked_for(query->user, row) || !is_open_to_caller(report, row, job->user_id))
        return;
    row->signer = attempt->receipt ? signer_number(report, node->id) : 0;
    VEC_PUSH(report->rows, row);
}

void handle_read_usage(const struct request *request)
{
    struct broker *broker = request->broker;
    struct report report = {broker, request->session->principal, NULL,
                            request->message->read_usage};
    UsagePage page = USAGE_PAGE__INIT;
    uint64_t id = next_recorded(broker->store, report.query->from_id);

    for (int jobs = 0; id && jobs < PAGE_JOBS; jobs++, id = next_recorded(broker->store, id + 1)) {
        struct scan earlier = scan_prefix(broker->store, TABLE_ATTEMPTS, key_of_id(id));
        const HistoryRecord *job = history_of(broker, id);

        while (scan_next(&earlier))
            add_row(&report, id, job, scan_load(&earlier, request->arena, &job_record__descriptor));
        add_row(&report, id, job, job->record);
        session_charge_rows(request->session, 1);
    }
    page.rows = report.rows.items;
    page.n_rows = report.rows.len;
    page.signers = report.signers.items;
    page.n_signers = report.signers.len;
    page.next_id = id;
    page.now_us = broker->now_us;
    page.currency = (char *)core_rules(broker->core)->currency;
    reply(request, MESSAGE_OF(USAGE, usage, &page));
    VEC_FREE(report.rows);
    VEC_FREE(report.signers);
    VEC_FREE(report.signer_ids);
}
