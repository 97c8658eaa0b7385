#include "worker/exec/attempt_store.h"

#include "base/clock.h"
#include "base/parse/units.h"
#include "proto/auth/job_request.h"
#include "proto/model/job_spec.h"

#define RESERVE_BYTES (2 * MIB_BYTES)

/* Each table maps a key to a value. An attempt's key is its job's id, its epoch and its serial. */
enum {
    TABLE_ATTEMPTS,     /* attempt -> AttemptRecord */
    TABLE_HELD,         /* attempt -> nothing; lists those not yet acknowledged */
    TABLE_ACKNOWLEDGED, /* attempt -> AcknowledgedRecord */
    TABLE_RUNS,         /* request id and position, a requeue's id, or a borrower -> count */
    TABLE_NODE,         /* "drain" -> NodeRecord */
    TABLE_SUBMISSIONS,  /* the id of its first job, start of its request id -> Assignment */
    TABLE_COUNT,
};

/* These names are on disk, so "taken" and "settled" stay though the code uses other words. */
static const char *const tables[TABLE_COUNT] = {"taken", "held", "settled",
                                                "runs",  "node", "submissions"};
static const struct store_schema schema = {
    "worker", 1, tables, TABLE_COUNT,
    "once its jobs have ended, remove store.mdb and store.journal there"};

bool attempt_record_results_key(const AttemptRecord *record, struct results_key *key)
{
    if (!record || record->job_key.len != KEY_BYTES)
        return false;
    *key = results_key_of(record->job_key.data, record->attempt_report->request_id.data,
                          record->position);
    return true;
}

struct store *attempt_store_open(const char *state, struct error *error)
{
    struct store *store = store_open(state, &schema, error);

    if (store)
        store_start_journal(store);
    return store;
}

bool attempt_store_has_room(struct store *store)
{
    return store_make_room(store, RESERVE_BYTES);
}

void attempt_store_save_drain(struct store *store, const NodeRecord *drain)
{
    if (attempt_store_has_room(store))
        store_save(store, TABLE_NODE, key_of_text("drain"), drain);
}

NodeRecord *attempt_store_load_drain(struct store *store, struct arena *arena)
{
    return store_load(store, TABLE_NODE, key_of_text("drain"), arena, &node_record__descriptor);
}

bool attempt_store_forget_grid(struct store *store, struct error *error)
{
    enum {
        MOST_PER_COMMIT = 5000
    };

    for (int table = 0, count = 0; table < TABLE_COUNT; table++) {
        for (struct scan scan = scan_from(store, table, (struct key){0});
             table != TABLE_RUNS && scan_next(&scan);) {
            if (count++ % MOST_PER_COMMIT == 0) {
                store_commit(store);
                if (!attempt_store_has_room(store))
                    return FAIL(error, "the disk of the worker's state is full");
            }
            store_delete(store, table, scan.key);
        }
    }
    store_commit(store);
    return true;
}

static struct key attempt_key(const AttemptId *id)
{
    struct key key = key_of_ids(id->job_id, id->epoch);

    key_add_id(&key, id->serial);
    return key;
}

/*
 * Runs are counted by what the user signed, since the broker can choose any id and serial. A signed
 * requeue starts a count of its own.
 */
static struct key run_key(const AttemptRecord *record)
{
    if (record->requeue_id.len)
        return key_of_bytes(record->requeue_id);

    struct key key = key_of_bytes(record->attempt_report->request_id);

    key_add_id(&key, record->position);
    return key;
}

static uint64_t runs_get(struct store *store, struct key key)
{
    blob count;

    return store_get(store, TABLE_RUNS, key, &count) ? get_big_endian(count.data, count.len) : 0;
}

static void runs_put(struct store *store, struct key key, uint64_t count)
{
    uint8_t bytes[sizeof(uint32_t)];

    put_big_endian(bytes, count, sizeof(bytes));
    store_put(store, TABLE_RUNS, key, blob_of(bytes, sizeof(bytes)));
}

bool attempt_store_add(struct store *store, const AttemptRecord *record, uint32_t unstarted)
{
    struct key key = attempt_key(record->attempt_report->id);
    uint64_t runs = runs_get(store, run_key(record));

    if (runs >= record->attempt_report->max_attempts + unstarted ||
        store_has(store, TABLE_ATTEMPTS, key))
        return false;
    runs_put(store, run_key(record), runs + 1);
    store_save(store, TABLE_ATTEMPTS, key, record);
    store_put(store, TABLE_HELD, key, (blob){0});
    return true;
}

void attempt_store_acknowledge(struct store *store, const AttemptRecord *record,
                               const Outcome *outcome, int64_t wall_us)
{
    struct key key = attempt_key(record->attempt_report->id);
    AcknowledgedRecord acknowledged = ACKNOWLEDGED_RECORD__INIT;

    if (end_reason_means_never_ran(outcome->end_reason))
        runs_put(store, run_key(record), runs_get(store, run_key(record)) - 1);
    acknowledged.outcome = (Outcome *)outcome;
    acknowledged.acknowledged_us = wall_us;
    store_save(store, TABLE_ACKNOWLEDGED, key, &acknowledged);
    store_delete(store, TABLE_HELD, key);
}

void attempt_store_number_receipt(struct store *store, AttemptRecord *record, blob worker_key,
                                  blob broker_key)
{
    if (record->receipt_number)
        return;

    struct key key = key_of_bytes(worker_key);

    key_add_id(&key, get_big_endian(broker_key.data, sizeof(uint64_t)));
    key_add_text(&key, record->borrower);
    record->receipt_number = runs_get(store, key) + 1;
    runs_put(store, key, record->receipt_number);
    store_save(store, TABLE_ATTEMPTS, attempt_key(record->attempt_report->id), record);
}

static AttemptRecord *load_attempt(struct store *store, struct arena *arena, struct key key)
{
    AttemptRecord *record =
        store_load(store, TABLE_ATTEMPTS, key, arena, &attempt_record__descriptor);
    const AcknowledgedRecord *acknowledged =
        store_load(store, TABLE_ACKNOWLEDGED, key, arena, &acknowledged_record__descriptor);

    if (record && acknowledged)
        record->attempt_report->outcome = acknowledged->outcome;
    return record;
}

AttemptRecord *attempt_store_load(struct store *store, struct arena *arena, const AttemptId *id)
{
    return load_attempt(store, arena, attempt_key(id));
}

static uint64_t submission_id(const AttemptRecord *record)
{
    return record->attempt_report->id->job_id - record->position;
}

static struct key submission_key(const AttemptRecord *record)
{
    return key_of_ids(submission_id(record),
                      get_big_endian(record->attempt_report->request_id.data, sizeof(uint64_t)));
}

void attempt_store_save_submission(struct store *store, const AttemptRecord *record,
                                   const Assignment *assignment)
{
    Assignment shared = ASSIGNMENT__INIT;

    if (store_has(store, TABLE_SUBMISSIONS, submission_key(record)))
        return;
    shared.request = assignment->request;
    shared.delegated_key = assignment->delegated_key;
    shared.context = context_public_part(assignment->request, assignment->context);
    if (!record->spec.len)
        shared.spec = assignment->spec;
    store_save(store, TABLE_SUBMISSIONS, submission_key(record), &shared);
}

Assignment *attempt_store_load_submission(struct store *store, struct arena *arena,
                                          const AttemptRecord *record)
{
    return store_load(store, TABLE_SUBMISSIONS, submission_key(record), arena,
                      &assignment__descriptor);
}

/* A submission's jobs have consecutive ids, so any that is left is the next from its id on. */
static void prune_submission(struct store *store, struct arena *arena, const AttemptRecord *deleted)
{
    struct scan scan = scan_from(store, TABLE_ATTEMPTS, key_of_id(submission_id(deleted)));

    if (!scan_next(&scan) || submission_id(scan_load(&scan, arena, &attempt_record__descriptor)) !=
                                 submission_id(deleted))
        store_delete_prefix(store, TABLE_SUBMISSIONS, key_of_id(submission_id(deleted)));
}

static void visit_each(struct scan scan, attempt_store_visitor *visit, void *context)
{
    while (scan_next(&scan)) {
        struct arena arena = {0};
        const AttemptRecord *record = load_attempt(scan.store, &arena, scan.key);

        if (record)
            visit(context, record);
        arena_free(&arena);
    }
}

void attempt_store_each_held(struct store *store, attempt_store_visitor *visit, void *context)
{
    visit_each(scan_from(store, TABLE_HELD, (struct key){0}), visit, context);
}

void attempt_store_each_acknowledged(struct store *store, uint64_t from_job_id,
                                     attempt_store_visitor *visit, void *context)
{
    visit_each(scan_from(store, TABLE_ACKNOWLEDGED, key_of_id(from_job_id)), visit, context);
}

int64_t attempt_store_prune(struct store *store, int64_t before_us, size_t most,
                            attempt_store_visitor *on_delete, void *context)
{
    struct scan scan = scan_from(store, TABLE_ACKNOWLEDGED, (struct key){0});
    int64_t first_us = 0;

    while (first_us < before_us && most--) {
        struct arena arena = {0};

        if (!scan_next(&scan))
            return clock_wall_us();

        const AcknowledgedRecord *acknowledged =
            scan_load(&scan, &arena, &acknowledged_record__descriptor);

        first_us = acknowledged->acknowledged_us;
        if (first_us < before_us) {
            const AttemptRecord *record = load_attempt(store, &arena, scan.key);

            store_delete(store, TABLE_ACKNOWLEDGED, scan.key);
            store_delete(store, TABLE_ATTEMPTS, scan.key);
            if (record) {
                prune_submission(store, &arena, record);
                on_delete(context, record);
            }
        }
        arena_free(&arena);
    }
    return first_us;
}
