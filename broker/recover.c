#include "broker/recover.h"

#include <inttypes.h>

#include "base/clock.h"
#include "base/log.h"
#include "broker/db/members.h"
#include "broker/db/meta.h"
#include "broker/db/restart_index.h"
#include "broker/db/submissions.h"
#include "broker/service/backups.h"
#include "broker/service/files.h"
#include "broker/service/hooks.h"
#include "broker/service/job_info.h"
#include "broker/service/ledger.h"
#include "broker/service/loans.h"
#include "broker/service/site_rules.h"
#include "proto/auth/certificate.h"
#include "store/discovery.h"

static void recover_node(struct broker *broker, struct scan *at)
{
    uint32_t id = (uint32_t)key_last_id(&at->key);
    const Principal *worker = member_by_id(broker->store, &broker->arena, id);
    const NodeRecord *record = store_load(broker->store, TABLE_NODE_RECORDS, at->key,
                                          &broker->arena, &node_record__descriptor);

    core_put_node(broker->core, id, member_name(worker), worker->site,
                  discovery_inventory(broker->store, &broker->arena, worker->site, id));
    core_restore_node(broker->core, id, record ? record : &(NodeRecord)NODE_RECORD__INIT);
}

static void recover_user(struct broker *broker, struct scan *at)
{
    core_restore_user(broker->core, (uint32_t)key_last_id(&at->key),
                      scan_load(at, &broker->arena, &user_record__descriptor));
}

static void recover_run_times(struct broker *broker, struct scan *at)
{
    core_restore_run_times(broker->core, (uint32_t)get_big_endian(at->key.bytes, sizeof(uint64_t)),
                           (uint32_t)key_last_id(&at->key),
                           scan_load(at, &broker->arena, &run_times__descriptor));
}

/*
 * A scan of a table in which most submissions have no record. It stays at the next record, so that
 * passing a submission without one costs no lookup.
 */
struct sparse_scan {
    struct scan scan;
    uint64_t id;
};

/* Moves to the first record from `first_id` on, and returns whether it is before `end_id`. */
static bool sparse_scan_seek(struct sparse_scan *sparse, uint64_t first_id, uint64_t end_id)
{
    if (sparse->id < first_id) {
        sparse->scan = scan_from(sparse->scan.store, sparse->scan.table, key_of_id(first_id));
        sparse->id = scan_next(&sparse->scan) ? key_last_id(&sparse->scan.key) : UINT64_MAX;
    }
    return sparse->id < end_id;
}

/*
 * Whether the record's `ignores_qos` and `ignores_account` tell all. They do not if the jobs name
 * different sites, of which only some may have had QoS or groups.
 */
static bool jobs_name_the_same_sites(struct broker *broker, struct stored_submission *submission,
                                     uint64_t id)
{
    const JobSpec *first = submission_spec(broker->store, &broker->arena, submission, id);
    bool same = true;

    for (uint32_t i = 1; same && i < submission->record->spec_count; i++) {
        struct arena arena = {0};
        const JobSpec *spec = submission_spec(broker->store, &arena, submission, id + i);

        same = spec->n_sites == first->n_sites;
        for (size_t site = 0; same && site < spec->n_sites; site++)
            same = strcmp(spec->sites[site], first->sites[site]) == 0;
        arena_free(&arena);
    }
    return same;
}

/* Queues a submission from its full records. Returns how many jobs it has. */
static uint32_t recover_submission(struct broker *broker, uint64_t id)
{
    struct stored_submission submission;
    struct arena arena = {0};

    if (!submission_of_job(broker->store, &broker->arena, id, &submission))
        die("job %" PRIu64 " is missing from the store; " BROKER_REMEDY, id);

    const SubmissionRecord *record = submission.record;
    struct job_template *templates =
        ARENA_ARRAY(&broker->arena, struct job_template, record->spec_count);
    struct job_origin origin = {job_info_user_site(broker, record->user_id),
                                record->user_id,
                                record->directory,
                                record->manifest,
                                record->ignores_qos,
                                record->ignores_account};
    bool has_names = false;

    files_hold(broker, record, 1);
    for (uint32_t i = 0; i < record->spec_count; i++) {
        const JobSpec *spec = submission_spec(broker->store, &arena, &submission, id + i);

        if (!has_names && (*spec->resources->qos || *spec->resources->account)) {
            has_names = true;
            origin.keeps_names = jobs_name_the_same_sites(broker, &submission, id);
        }
        templates[i] = core_make_template(broker->core, spec, &origin);
        arena_free(&arena);
    }
    core_submit(broker->core, id, record->user_id, record->submitted_us, record->job_count,
                templates, record->spec_count);
    for (uint32_t i = 0; i < record->spec_count; i++)
        core_drop_template(broker->core, &templates[i]);
    return record->job_count;
}

/* Returns how many jobs the submission has, or 0 if its entry does not say enough to queue them. */
static uint32_t recover_from_index(struct broker *broker, struct scan *unfinished)
{
    const RestartIndexEntry *entry =
        scan_load(unfinished, &broker->arena, &restart_index_entry__descriptor);
    struct job_template template = restart_index_template(
        entry, entry->job_count ? core_request_of_key(broker->core, entry->request) : NULL);

    if (!template.request)
        return 0;
    core_submit(broker->core, key_last_id(&unfinished->key), entry->user_id, entry->submitted_us,
                entry->job_count, &template, 1);
    core_drop_template(broker->core, &template);
    job_info_user_site(broker, entry->user_id);
    return entry->job_count;
}

/* Restores the saved state and the dependencies of each job from `id` up to `end_id`. */
static void recover_states(struct broker *broker, uint64_t id, uint64_t end_id,
                           struct sparse_scan *jobs, struct sparse_scan *dependency_sets)
{
    for (uint64_t from = id; sparse_scan_seek(jobs, from, end_id); from = jobs->id + 1) {
        core_restore_job(broker->core, jobs->id,
                         scan_load(&jobs->scan, &broker->arena, &job_record__descriptor));
        arena_free(&broker->arena);
    }
    for (uint64_t from = id; sparse_scan_seek(dependency_sets, from, end_id);
         from = dependency_sets->id + 1) {
        core_add_dependency_set(
            broker->core, dependency_sets->id,
            scan_load(&dependency_sets->scan, &broker->arena, &prerequisites__descriptor),
            clock_wall_us());
        arena_free(&broker->arena);
    }
}

static void recover_submissions(struct broker *broker)
{
    struct sparse_scan jobs = {{broker->store, TABLE_JOBS}},
                       dependency_sets = {{broker->store, TABLE_DEPENDENCY_SETS}};
    struct scan unfinished = scan_from(broker->store, TABLE_UNFINISHED, (struct key){0});

    while (scan_next(&unfinished)) {
        uint64_t id = key_last_id(&unfinished.key);
        uint32_t count = recover_from_index(broker, &unfinished);

        if (!count)
            count = recover_submission(broker, id);
        recover_states(broker, id, id + count, &jobs, &dependency_sets);
        arena_free(&broker->arena);
    }
}

/* A job that requeued itself may run again only at the site where it did so. */
static void recover_requeue(struct broker *broker, struct scan *at)
{
    struct job *job = core_job(broker->core, key_last_id(&at->key));
    const Requeue *requeue = job ? scan_load(at, &broker->arena, &requeue__descriptor) : NULL;
    struct identity worker;

    if (requeue && requeue->delegated_key &&
        certificate_read(&broker->arena, requeue->delegated_key->worker, &worker,
                         &(struct error){""}))
        core_restrict_to_site(broker->core, job, worker.site->name);
}

static void recover_balances(struct broker *broker, struct scan *site)
{
    ledger_load_balances(broker, (const char *)site->key.bytes);
}

static void recover_reservation(struct broker *broker, struct scan *at)
{
    core_add_reservation(broker->core, scan_load(at, &broker->arena, &reservation__descriptor));
}

static void recover_table(struct broker *broker, int table,
                          void (*recover)(struct broker *broker, struct scan *at))
{
    struct scan scan = scan_from(broker->store, table, (struct key){0});

    while (scan_next(&scan)) {
        recover(broker, &scan);
        arena_free(&broker->arena);
    }
}

static void find_types(void *store, const char *model, uint64_t min_mem_mib,
                       gpu_type_visitor *visit, void *context)
{
    discovery_find_types(store, model, min_mem_mib, visit, context);
}

static const char *user_name(void *store, struct arena *arena, uint32_t id)
{
    return member_name(member_by_id(store, arena, id));
}

static bool user_is_local(void *store, uint32_t id)
{
    struct arena arena = {0};
    struct identity identity;
    struct error error;
    bool is_local =
        certificate_read(&arena, member_by_id(store, &arena, id)->certificate, &identity, &error) &&
        identity.is_local;

    arena_free(&arena);
    return is_local;
}

static const JobRecord *saved_record(void *store, struct arena *arena, uint64_t id)
{
    const JobRecord *record =
        store_load(store, TABLE_JOBS, key_of_id(id), arena, &job_record__descriptor);
    const HistoryRecord *history = record ? NULL
                                          : store_load(store, TABLE_HISTORY, key_of_id(id), arena,
                                                       &history_record__descriptor);

    return history ? history->record : record;
}

void broker_recover(struct broker *broker)
{
    broker->core =
        core_create(&broker->config.rules, (struct catalog){broker->store, find_types, user_name,
                                                            saved_record, user_is_local});
    meta_load(broker->store, &broker->counters, &broker->restore);
    core_restore_epoch(broker->core, broker->restore.epoch, broker->restore.first_job_id);
    if (broker->restore.holds_jobs)
        core_hold_restored_jobs(broker->core);
    site_rules_open(broker);
    recover_table(broker, TABLE_NODES, recover_node);
    loans_apply(broker);
    recover_table(broker, TABLE_USER_RECORDS, recover_user);
    recover_table(broker, TABLE_RUN_TIMES, recover_run_times);
    recover_table(broker, TABLE_SITES, recover_balances);
    recover_table(broker, TABLE_RESERVATIONS, recover_reservation);
    recover_submissions(broker);
    recover_table(broker, TABLE_REQUEUES, recover_requeue);
    core_restore_queue_order(broker->core);
    files_set_rules(broker);
    core_await_nodes(broker->core, clock_wall_us(), clock_steady_us());
}

void broker_free(struct broker *broker)
{
    backups_drop(broker, NULL);
    hooks_free(&broker->hooks);
    sessions_free(&broker->sessions);
    core_destroy(broker->core);
    site_rules_close(broker);
    arena_free(&broker->arena);
}
