#include "worker/ledger.h"

#include "proto/job_request.h"

enum {
    TABLE_ATTEMPTS, /* job id, attempt -> AttemptRecord */
    TABLE_RUNS,     /* request id, position -> count */
    TABLE_COUNT,
};

static const char *const tables[TABLE_COUNT] = {"attempts", "runs"};
static const struct store_schema schema = {"worker", 1, tables, TABLE_COUNT, .journaled = true};

struct store *ledger_open(const char *state, struct error *error)
{
    return store_open(state, &schema, error);
}

static struct key attempt_key(const AttemptId *id)
{
    struct key key = key_of_id(id->job_id);

    key_add_id(&key, id->attempt);
    return key;
}

static uint64_t runs_get(struct store *ledger, struct key key)
{
    blob count;

    return store_get(ledger, TABLE_RUNS, key, &count) ? get_big_endian(count.data, count.len) : 0;
}

static void runs_put(struct store *ledger, struct key key, uint64_t count)
{
    uint8_t bytes[sizeof(uint32_t)];

    put_big_endian(bytes, count, sizeof(bytes));
    store_put(ledger, TABLE_RUNS, key, blob_of(bytes, sizeof(bytes)));
}

bool ledger_take(struct store *ledger, const Assignment *assignment, uint32_t max_attempts,
                 const char *boot_id)
{
    /* Counted by what the user signed, since the broker chooses ids and attempt numbers. */
    struct hash request = request_id(assignment->request);
    struct key run_key = key_of_bytes(blob_of(request.bytes, HASH_BYTES));
    AttemptRecord record = ATTEMPT_RECORD__INIT;

    key_add_id(&run_key, assignment->position);

    uint64_t runs = runs_get(ledger, run_key);

    if (runs >= max_attempts)
        return false;
    runs_put(ledger, run_key, runs + 1);
    record.boot_id = (char *)boot_id;
    record.run_key = blob_of(run_key.bytes, run_key.len);
    store_save(ledger, TABLE_ATTEMPTS, attempt_key(assignment->id), &record);
    return true;
}

void ledger_strike(struct store *ledger, const AttemptId *id, bool started)
{
    struct arena arena = {0};
    const AttemptRecord *record = started ? NULL
                                          : store_load(ledger, TABLE_ATTEMPTS, attempt_key(id),
                                                       &arena, &attempt_record__descriptor);

    if (record) {
        struct key run_key = key_of_bytes(record->run_key);

        runs_put(ledger, run_key, runs_get(ledger, run_key) - 1);
    }
    store_delete(ledger, TABLE_ATTEMPTS, attempt_key(id));
    arena_free(&arena);
}

void ledger_each(struct store *ledger,
                 void (*visit)(void *context, const AttemptId *id, const char *boot_id),
                 void *context)
{
    struct scan scan = scan_from(ledger, TABLE_ATTEMPTS, (struct key){0});

    while (scan_next(&scan)) {
        struct arena arena = {0};
        const AttemptRecord *record = scan_load(&scan, &arena, &attempt_record__descriptor);
        AttemptId id = ATTEMPT_ID__INIT;

        id.job_id = get_big_endian(scan.key.bytes, sizeof(uint64_t));
        id.attempt = (uint32_t)key_last_id(&scan.key);
        visit(context, &id, record->boot_id);
        arena_free(&arena);
    }
}
