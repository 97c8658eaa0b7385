#include "broker/api/usage_pages.h"

#include <string.h>
#include <strings.h>

#include "broker/db/members.h"
#include "broker/db/prune.h"
#include "broker/service/ledger.h"

enum {
    PAGE_JOBS = 1000
};

struct report {
    struct broker *broker;
    const Principal *caller, *user;
    const UsageQuery *query;
    uint64_t grid_number; /* of the caller's site */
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

bool usage_is_open_to(struct broker *broker, const Principal *caller, const UsageRow *row)
{
    const Terms *terms = row->record->terms;

    return strcmp(row->user, member_name(caller)) == 0 ||
           (terms && ledger_may_charge(broker, caller, row->site, terms->account)) ||
           (caller->claim->role == ROLE__ROLE_OPERATOR &&
            (strcmp(caller->site, row->site) == 0 || strcmp(caller->site, row->user_site) == 0));
}

bool usage_is_asked_for(struct store *store, const UsageQuery *query, const Principal *caller,
                        const UsageRow *row)
{
    const JobRecord *attempt = row->record;
    struct name_parts user = name_split(query->user);

    return (!attempt->ended_us || attempt->ended_us >= query->since_us) &&
           (!query->until_us || attempt->started_us < query->until_us) &&
           (!*query->site || strcmp(query->site, row->site) == 0) &&
           (!*query->user || (strcasecmp(user.name, name_split(row->user).name) == 0 &&
                              member_filter_covers(store, caller, query->user, row->user_site)));
}

/* The charges from before each site had a ledger are the exception; see broker/db/migrate.c. */
static bool is_in_ledger_of(struct store *store, const Principal *caller, const UsageRow *row)
{
    if (caller->claim->role != ROLE__ROLE_OPERATOR || !row->record->terms)
        return false;
    if (store_has(store, TABLE_POOLED_CHARGES, key_of_ids(row->job_id, row->record->serial)))
        return member_is_of_first_site(caller) ||
               member_shares_site(caller, row->record->terms->account);
    return strcmp(caller->site, row->site) == 0;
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

/* Returns the job as a HistoryRecord, whether or not it has been pruned. */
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
    if (submission_of_job(broker->store, arena, id, &submission) ||
        prune_submission_of_job(broker->store, arena, id, &submission)) {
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
    const Principal *caller = report->caller;
    const struct node *node = attempt ? core_node(broker->core, attempt->node_id) : NULL;

    if (!node)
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
    if (!usage_is_asked_for(report->broker->store, report->query, caller, row))
        return;
    row->grid_number = report->grid_number;
    if (is_in_ledger_of(broker->store, caller, row))
        row->ledger_account = arena_strdup(
            &broker->arena,
            name_to_local(attempt->terms->account, caller->site, ledger_first_site(broker)).text);
    if (!usage_is_open_to(broker, caller, row) &&
        !(report->query->for_audit && *row->ledger_account))
        return;
    row->signer = attempt->receipt ? signer_number(report, node->id) : 0;
    VEC_PUSH(report->rows, row);
}

UsagePage *usage_page(struct broker *broker, const Principal *caller, const UsageQuery *query,
                      size_t *jobs_read)
{
    struct arena *arena = &broker->arena;
    struct report report = {broker, caller, NULL, query,
                            ledger_head(broker->store, caller->site).grid_number};
    uint64_t id = next_recorded(broker->store, query->from_id);
    ARENA_NEW(arena, UsagePage, page, USAGE_PAGE__INIT);

    for (*jobs_read = 0; id && *jobs_read < PAGE_JOBS; ++*jobs_read) {
        struct scan earlier = scan_prefix(broker->store, TABLE_ATTEMPTS, key_of_id(id));
        const HistoryRecord *job = history_of(broker, id);

        while (scan_next(&earlier))
            add_row(&report, id, job, scan_load(&earlier, arena, &job_record__descriptor));
        add_row(&report, id, job, job->record);
        id = next_recorded(broker->store, id + 1);
    }
    page->rows = ARENA_ARRAY(arena, UsageRow *, report.rows.len);
    VEC_EACH (row, report.rows)
        page->rows[page->n_rows++] = *row;
    page->signers = ARENA_ARRAY(arena, Certificate *, report.signers.len);
    VEC_EACH (signer, report.signers)
        page->signers[page->n_signers++] = *signer;
    page->next_id = id;
    page->now_us = broker->now_us;
    page->currency = (char *)core_rules(broker->core)->currency;
    VEC_FREE(report.rows);
    VEC_FREE(report.signers);
    VEC_FREE(report.signer_ids);
    return page;
}
