#include "broker/db/check.h"

#include <inttypes.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/os/files.h"
#include "base/os/process.h"
#include "base/parse/units.h"
#include "broker/db/restore.h"
#include "broker/db/submissions.h"

#define RESTORE "'gpool-broker --state %s --restore FILE'"
enum {
    EXIT_REPORTED = 3,
    ID_BYTES = 8
};

enum repair {
    REPAIR_NONE,  /* only a backup can replace the record */
    REPAIR_DROP,  /* the broker can do without the record */
    REPAIR_EMPTY, /* an empty record under the same key will do */
    REPAIR_END_JOB,
    REPAIR_DROP_JOBS, /* removes the record's whole submission */
    REPAIR_DROP_GPUS, /* empties the GPU index, which workers fill again */
    REPAIR_BLANK_NODE,
};

static const struct {
    const ProtobufCMessageDescriptor *type;
    enum repair repair;
    const char *what; /* if it ends in a space, the key's first id is printed after it */
} tables[BROKER_TABLE_COUNT] = {
    [TABLE_META] = {NULL, REPAIR_NONE, "the broker's address or counters"},
    [TABLE_SITES] = {&site_record__descriptor, REPAIR_NONE, "a site's key"},
    [TABLE_PRINCIPALS] = {&principal__descriptor, REPAIR_NONE, "a member or an invitation"},
    [TABLE_MEMBERS] = {NULL, REPAIR_NONE, "the key of member "},
    [TABLE_NAMES] = {NULL, REPAIR_NONE, "a member's name"},
    [TABLE_CLOSURES] = {&closure__descriptor, REPAIR_NONE, "a site's move from here"},
    [TABLE_ARRIVALS] = {&arrival__descriptor, REPAIR_NONE, "a site's move to here"},
    [TABLE_STAGED_SITES] = {&staged_site__descriptor, REPAIR_NONE, "a site that is moving here"},
    [TABLE_STAGED_PAGES] = {&site_page__descriptor, REPAIR_NONE, "a site that is moving here"},
    [TABLE_FORMER_USAGE] = {&former_usage__descriptor, REPAIR_DROP, "usage in a former grid"},
    [TABLE_FORMER_DEBTS] = {&ledger_page__descriptor, REPAIR_DROP, "debts in a former grid"},
    [TABLE_NODES] = {&inventory__descriptor, REPAIR_BLANK_NODE, "the cores and memory of member "},
    [TABLE_GPUS_BY_TYPE] = {&gpu__descriptor, REPAIR_DROP_GPUS, "a GPU"},
    [TABLE_GPUS_BY_NODE] = {&gpu__descriptor, REPAIR_DROP_GPUS, "a GPU"},
    [TABLE_REQUESTS] = {&submitted__descriptor, REPAIR_DROP, "a submission's receipt"},
    [TABLE_SUBMISSIONS] = {&submission_record__descriptor, REPAIR_DROP_JOBS,
                           "the submission of job "},
    [TABLE_UNFINISHED] = {&restart_index_entry__descriptor, REPAIR_EMPTY,
                          "the queue's entry for job "},
    [TABLE_CONTEXTS] = {&job_context__descriptor, REPAIR_DROP_JOBS,
                        "the script and environment of job "},
    [TABLE_SPECS] = {&job_spec__descriptor, REPAIR_DROP_JOBS, "the command of job "},
    [TABLE_MERKLE] = {NULL, REPAIR_DROP_JOBS, "the signature of batch "},
    [TABLE_JOBS] = {&job_record__descriptor, REPAIR_END_JOB, "the state of job "},
    [TABLE_LOG_TAILS] = {NULL, REPAIR_DROP, "the end of the log of job "},
    [TABLE_REPORTED] = {&assignment__descriptor, REPAIR_DROP, "the signature of a restored job"},
    [TABLE_USER_RECORDS] = {&user_record__descriptor, REPAIR_DROP, "the turn of member "},
    [TABLE_UNSEEN_FAILURES] = {NULL, REPAIR_EMPTY, "an unreported failure of member "},
    [TABLE_NODE_RECORDS] = {&node_record__descriptor, REPAIR_DROP, "the drain of member "},
    [TABLE_ATTEMPTS] = {&job_record__descriptor, REPAIR_DROP, "an earlier attempt of job "},
    [TABLE_RETIRED] = {&retired_record__descriptor, REPAIR_EMPTY, "a note of what to prune"},
    [TABLE_HISTORY] = {&history_record__descriptor, REPAIR_DROP, "the history of job "},
    [TABLE_LEDGER] = {&ledger_entry__descriptor, REPAIR_NONE, "an entry of a ledger"},
    [TABLE_BALANCES] = {&balance__descriptor, REPAIR_NONE, "an account's balance"},
    [TABLE_DEPENDENCY_SETS] = {&prerequisites__descriptor, REPAIR_DROP_JOBS,
                               "the dependencies of job "},
    [TABLE_RESERVATIONS] = {&reservation__descriptor, REPAIR_DROP, "a reservation"},
    [TABLE_RUN_TIMES] = {&run_times__descriptor, REPAIR_DROP, "the run times of member "},
    [TABLE_REQUEUES] = {&requeue__descriptor, REPAIR_DROP, "the request to requeue job "},
    [TABLE_HOOK_EVENTS] = {&hook_call__descriptor, REPAIR_DROP, "the hook's event "},
    [TABLE_SITE_RULES] = {&site_rules__descriptor, REPAIR_NONE, "a site's rules"},
    [TABLE_SEALING_KEYS] = {&sealing_key_record__descriptor, REPAIR_NONE, "a site's sealing key"},
    [TABLE_BORROWED] = {NULL, REPAIR_EMPTY, "a note of an entry between two sites"},
    [TABLE_POOLED_CHARGES] = {NULL, REPAIR_EMPTY, "a note on the charge for job "},
};

static const char *const repair_texts[] = {
    [REPAIR_NONE] = "only a backup can replace it",
    [REPAIR_DROP] = "a repair removes it",
    [REPAIR_EMPTY] = "a repair writes it again",
    [REPAIR_END_JOB] = "a repair ends that job as FAILED",
    [REPAIR_DROP_JOBS] = "a repair removes that job, with its array or batch",
    [REPAIR_DROP_GPUS] = "a repair removes the GPUs until their workers connect",
    [REPAIR_BLANK_NODE] = "a repair removes it until that worker connects",
};

struct finding {
    int table;
    struct key key;
};

struct check {
    struct store *store;
    VEC(struct finding) findings;
    uint64_t records;
    bool is_repairable;
};

static uint64_t id_of(const struct key *key)
{
    return key->len >= ID_BYTES ? key_first_id(key) : 0;
}

static void report(struct check *check, int table, struct key key, const char *fault)
{
    const char *what = tables[table].what;

    printf("%s: %s", fault, what);
    if (what[strlen(what) - 1] == ' ')
        printf("%" PRIu64, id_of(&key));
    printf("; %s\n", repair_texts[tables[table].repair]);
    VEC_PUSH(check->findings, (struct finding){table, key});
    check->is_repairable &= tables[table].repair != REPAIR_NONE;
}

static struct scan tolerant_scan(struct store *store, int table, struct key first)
{
    struct scan scan = scan_from(store, table, first);

    scan.tolerant = true;
    return scan;
}

static void check_records(struct check *check, int table)
{
    for (struct scan scan = tolerant_scan(check->store, table, (struct key){0});
         scan_next(&scan);) {
        struct arena arena = {0};

        if (tables[table].type)
            scan_load(&scan, &arena, tables[table].type);
        if (scan.damaged)
            report(check, table, scan.key, scan_damage(&scan).text);
        check->records++;
        arena_free(&arena);
    }
}

static bool require(struct check *check, int table, struct key key)
{
    bool present = store_has(check->store, table, key);

    if (!present)
        report(check, table, key, "a record is missing");
    return present;
}

static void check_submission(struct check *check, uint64_t id, const SubmissionRecord *record)
{
    bool finished = !store_has(check->store, TABLE_UNFINISHED, key_of_id(id));

    require(check, TABLE_MEMBERS, key_of_id(record->user_id));
    require(check, TABLE_CONTEXTS, key_of_id(id));
    if (record->spec_count > 1)
        require(check, TABLE_MERKLE, key_of_ids(id, 0));
    for (uint32_t i = 0; i < record->spec_count; i++)
        require(check, TABLE_SPECS, key_of_id(id + i));
    for (uint32_t i = 0; finished && i < record->job_count; i++)
        require(check, TABLE_JOBS, key_of_id(id + i));
}

/* This would exit on a damaged record, so it runs only once all records are known to be sound. */
static void check_references(struct check *check)
{
    struct scan scan = scan_from(check->store, TABLE_SUBMISSIONS, (struct key){0});

    while (scan_next(&scan)) {
        struct arena arena = {0};

        check_submission(check, id_of(&scan.key),
                         scan_load(&scan, &arena, &submission_record__descriptor));
        arena_free(&arena);
    }
    for (scan = scan_from(check->store, TABLE_UNFINISHED, (struct key){0}); scan_next(&scan);)
        require(check, TABLE_SUBMISSIONS, scan.key);
    for (scan = scan_from(check->store, TABLE_NODES, (struct key){0}); scan_next(&scan);)
        require(check, TABLE_MEMBERS, scan.key);
}

static void drop_jobs(struct store *store, int table, uint64_t job_id)
{
    struct scan scan = tolerant_scan(store, TABLE_SUBMISSIONS, key_of_id(job_id));
    SubmissionRecord unknown = {.job_count = 1};
    struct stored_submission submission = {job_id, &unknown};
    struct arena arena = {0};
    SubmissionRecord *record =
        scan_floor(&scan) ? scan_load(&scan, &arena, &submission_record__descriptor) : NULL;

    if (record && job_id - id_of(&scan.key) < record->job_count)
        submission = (struct stored_submission){id_of(&scan.key), record};
    for (uint32_t i = 0; i < submission.record->job_count; i++)
        submission_delete_job(store, &submission, submission.id + i);
    submission_delete_shared(store, &submission);
    store_delete(store, table, key_of_id(job_id));
    arena_free(&arena);
}

/* If this was a submission's last unfinished job, the broker's next start notices that. */
static void end_job(struct store *store, struct key key)
{
    JobRecord record = JOB_RECORD__INIT;

    record.state = JOB_STATE__FAILED;
    record.reason = "its record was damaged, so how it ended is unknown";
    record.ended_by = "the broker";
    record.ended_us = clock_wall_us();
    store_save(store, TABLE_JOBS, key, &record);
}

static void repair_finding(struct store *store, const struct finding *finding)
{
    enum repair repair = tables[finding->table].repair;

    store_delete(store, finding->table, finding->key);
    if (repair == REPAIR_EMPTY || repair == REPAIR_BLANK_NODE) {
        store_put(store, finding->table, finding->key, (blob){0});
    } else if (repair == REPAIR_END_JOB) {
        end_job(store, finding->key);
    } else if (repair == REPAIR_DROP_JOBS) {
        drop_jobs(store, finding->table, id_of(&finding->key));
    } else if (repair == REPAIR_DROP_GPUS) {
        store_delete_prefix(store, TABLE_GPUS_BY_TYPE, (struct key){0});
        store_delete_prefix(store, TABLE_GPUS_BY_NODE, (struct key){0});
    }
}

static void check_all(struct check *check)
{
    check->findings.len = check->records = 0;
    for (int table = 0; table < BROKER_TABLE_COUNT; table++)
        check_records(check, table);
    if (!check->findings.len)
        check_references(check);
}

static int check_and_report(const char *state, bool repair)
{
    enum {
        MOST_ROUNDS = 4
    };
    struct error error;
    bool is_whole;
    struct check check = {store_salvage(state, &broker_schema, &is_whole, &error),
                          .is_repairable = true};

    if (!check.store)
        die("%s", error.text);
    if (!is_whole)
        puts("missing or damaged: store.journal, with the broker's last second of work; a repair "
             "gives that up, and asks the nodes what they ran");
    else if (!repair)
        store_make_read_only(check.store);
    check_all(&check);
    /*
     * A record with a damaged key shows as missing only after it has been removed, so repairs may
     * take several rounds.
     */
    for (int round = 0; repair && check.is_repairable && check.findings.len && round < MOST_ROUNDS;
         round++) {
        VEC_EACH (finding, check.findings)
            repair_finding(check.store, finding);
        check_all(&check);
    }

    size_t faults = check.findings.len + (!is_whole && !repair);

    if (!faults) {
        if (!is_whole)
            restore_begin_epoch(check.store, (struct restore_floor){0}, clock_wall_us());
        if (repair)
            store_commit(check.store);
        printf("%s: all %" PRIu64 " records are sound\n", repair ? "repaired" : "ok",
               check.records);
        if (!is_whole)
            puts("the store is as it was at its last checkpoint; " RESTORE_ADVICE);
    } else if (check.is_repairable) {
        printf("%zu fault%s. Stop the broker; then restore a backup with " RESTORE
               ", or repair with 'gpool-broker --state %s --repair'\n",
               faults, plural(faults), state, state);
    } else {
        printf("%zu fault%s. Stop the broker, and restore a backup with " RESTORE "\n", faults,
               plural(faults), state);
    }
    store_close(check.store);
    fflush(stdout);
    return faults ? EXIT_REPORTED : EXIT_SUCCESS;
}

bool check_store(const char *state, bool repair, struct error *error)
{
    int status = -1;

    if (!path_exists(path_format("%s/store.mdb", state).text))
        return FAIL(error, "%s has no store; give the broker's --state", state);

    /* The check runs in a child, since LMDB trusts its own pages and can crash on damaged ones. */
    pid_t child = fork();

    if (child == 0) {
        process_exit_on_bad_memory();
        _exit(check_and_report(state, repair));
    }
    waitpid(child, &status, 0);
    if (status == 0)
        return true;
    if (WIFEXITED(status) && WEXITSTATUS(status) == EXIT_REPORTED)
        return FAIL(error, "the store in %s is damaged", state);
    return FAIL(error, "the store in %s cannot be read to its end; restore a backup with " RESTORE,
                state, state);
}
