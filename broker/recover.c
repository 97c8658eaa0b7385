/* Rebuilds the core from the store. Finished submissions are not read. */
#include <inttypes.h>

#include "base/clock.h"
#include "base/log.h"
#include "broker/members.h"
#include "broker/submissions.h"
#include "store/discovery.h"

static void recover_node(struct broker *broker, const struct scan *at)
{
    uint32_t id = (uint32_t)key_last_id(&at->key);
    const Principal *worker = member_by_id(broker->store, &broker->arena, id);

    core_put_node(&broker->core, id, worker->claim->name, worker->site,
                  discovery_inventory(broker->store, &broker->arena, worker->site, id));
}

static void recover_turn(struct broker *broker, const struct scan *at)
{
    core_restore_turn(&broker->core, (uint32_t)key_last_id(&at->key),
                      scan_load(at, &broker->arena, &user_turn__descriptor));
}

static void recover_submission(struct broker *broker, const struct scan *at)
{
    uint64_t id = key_last_id(&at->key);
    struct stored_submission submission;
    struct arena arena = {0};

    if (!submission_of_job(broker->store, &broker->arena, id, &submission))
        die("job %" PRIu64 " is missing from the store; restore it from a backup", id);

    const SubmissionRecord *record = submission.record;
    struct job_order *orders = ARENA_ARRAY(&broker->arena, struct job_order, record->spec_count);
    struct scan jobs = scan_from(broker->store, TABLE_JOBS, key_of_id(id));

    for (uint32_t i = 0; i < record->spec_count; i++) {
        orders[i] =
            core_order(&broker->core, submission_spec(broker->store, &arena, &submission, id + i));
        arena_free(&arena);
    }
    core_submit(&broker->core, id, record->user_id, record->submitted_us, record->job_count, orders,
                record->spec_count);
    for (uint32_t i = 0; i < record->spec_count; i++)
        core_drop_order(&broker->core, &orders[i]);
    while (scan_next(&jobs) && key_last_id(&jobs.key) < id + record->job_count) {
        core_restore_job(&broker->core, key_last_id(&jobs.key),
                         scan_load(&jobs, &arena, &job_record__descriptor));
        arena_free(&arena);
    }
}

static void recover_table(struct broker *broker, int table,
                          void (*recover)(struct broker *broker, const struct scan *at))
{
    struct scan scan = scan_from(broker->store, table, (struct key){0});

    while (scan_next(&scan)) {
        recover(broker, &scan);
        arena_free(&broker->arena);
    }
}

void broker_recover(struct broker *broker)
{
    const Counters *counters = store_load(broker->store, TABLE_META, key_of_text("counters"),
                                          &broker->arena, &counters__descriptor);

    counters__init(&broker->counters);
    if (counters) {
        broker->counters.last_job_id = counters->last_job_id;
        broker->counters.last_member_id = counters->last_member_id;
    }
    recover_table(broker, TABLE_NODES, recover_node);
    recover_table(broker, TABLE_TURNS, recover_turn);
    recover_table(broker, TABLE_UNFINISHED, recover_submission);
    core_await_nodes(&broker->core, clock_wall_us());
}
