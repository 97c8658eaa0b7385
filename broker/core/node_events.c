/*
 * Handles nodes that connect, send heartbeats, become unreachable, or are drained, lost or revoked.
 */
#include <utlist.h>

#include "base/clock.h"
#include "base/parse/units.h"
#include "broker/core/core.h"
#include "broker/core/explain/availability.h"
#include "broker/core/jobs/lifecycle.h"
#include "broker/core/jobs/outcomes.h"
#include "broker/core/model/job_index.h"
#include "broker/core/model/measured_time.h"
#include "proto/model/cost.h"
#include "proto/model/job_spec.h"

/* This is a little over a worker's longest pause between two attempts to connect. */
#define STARTUP_GRACE_US (3500 * MILLISECOND_US)

void core_put_node(struct core *core, uint32_t id, const char *name, const char *site,
                   const Inventory *inventory)
{
    cluster_put_node(&core->cluster, id, name, site, inventory);
    core->changed = true;
}

/*
 * Warns of GPUs that stay idle, and later stops the job. An unknown utilization does not count as
 * idle.
 */
static void check_idle_gpus(struct core *core, struct job *job, int64_t now_us)
{
    struct run *run = job->run;
    const struct rules *rules = run->node->site->rules;

    if (run->usage.gpu_percent != 0 || !run->record->n_gpu_uuids || run->is_frozen) {
        run->idle_since_us = run->warned_idle = 0;
        return;
    }
    if (!run->idle_since_us)
        run->idle_since_us = now_us;

    int64_t idle_s = (now_us - run->idle_since_us) / SECOND_US;
    JobRecord notice = *run->record;

    if (run->state == RUN_STOPPING)
        return;
    if (!run->warned_idle && rules->idle_warning_s && idle_s >= rules->idle_warning_s) {
        run->warned_idle = true;
        notice.reason =
            arena_printf(&core->effects_arena, "warning: its GPUs have been idle for %s%s%s",
                         format_duration(rules->idle_warning_s).text,
                         rules->idle_end_s ? "; it will be ended at " : "",
                         rules->idle_end_s ? format_duration(rules->idle_end_s).text : "");
        job_emit_record(core, job, EFFECT_WARN, &notice);
    } else if (rules->idle_end_s && idle_s >= rules->idle_end_s) {
        job_stop(core, job, STOP_CANCEL, "the broker",
                 arena_printf(&core->effects_arena,
                              "ended by the broker, since its GPUs were idle for %s",
                              format_duration(rules->idle_end_s).text));
    }
}

void core_node_condition(struct core *core, uint32_t id, const Condition *condition, int64_t now_us)
{
    core->changed |=
        cluster_set_condition(&core->cluster, cluster_node(&core->cluster, id), condition);
    for (size_t i = 0; i < condition->n_attempts; i++) {
        struct job *job = core_attempt(core, id, condition->attempts[i]->id);

        if (!job)
            continue;
        job->run->usage = *condition->attempts[i]->usage;
        job->run->usage.base = (ProtobufCMessage)PROTOBUF_C_MESSAGE_INIT(&usage__descriptor);
        job->run->has_usage = true;
        job->run->is_staging = condition->attempts[i]->is_staging;
        job->run->staged_percent = condition->attempts[i]->staged_percent;
        measured_time_take_report(core, job->run, condition->attempts[i], now_us);
        if (!job->run->is_staging)
            job_confirm_start(core, job);
        check_idle_gpus(core, job, now_us);
        /* After a restore, an unreconciled node may be running a later attempt of this job. */
        if (job->run->is_frozen && job->run->stop_cause != STOP_CANCEL &&
            (!core->unreconciled_nodes || job->run->record->epoch == core->epoch))
            job_emit(core, job, EFFECT_THAW);
    }
}

static void save_record(struct core *core, struct node *node, const NodeRecord *record)
{
    cluster_set_record(&core->cluster, node, record);
    VEC_PUSH(core->effects, (struct effect){.kind = EFFECT_SAVE_NODE, .id = node->id});
    core->changed = true;
}

static int nodes_by_lease(const struct tree_node *a, const struct tree_node *b)
{
    const struct node *x = CONTAINER_OF(a, struct node, in_leases);
    const struct node *y = CONTAINER_OF(b, struct node, in_leases);

    return x->lease_due_us != y->lease_due_us ? COMPARE(x->lease_due_us, y->lease_due_us)
                                              : COMPARE(x->id, y->id);
}

/*
 * Returns when a run on an unreachable node is sure to be frozen. The node counts the lease from a
 * message that it sent, and so from before the broker received that message. The margin is for
 * clocks that run at different rates, and for processes that stop slowly.
 */
static int64_t surely_stopped_us(const struct run *run)
{
    int64_t lease_us = run->record->lease_s * SECOND_US;

    return lease_us ? run->node->silent_since_us + lease_us + lease_us / 8 + SECOND_US : NEVER_US;
}

static void reindex_leases(struct core *core, struct node *node)
{
    const struct allocation *allocation;

    tree_remove(&core->leases, &node->in_leases);
    node->lease_due_us = NEVER_US;
    DL_FOREACH (node->reachable ? NULL : node->allocations, allocation)
        node->lease_due_us = MIN(node->lease_due_us, surely_stopped_us(allocation->run));
    if (node->lease_due_us != NEVER_US)
        tree_insert(&core->leases, &node->in_leases, nodes_by_lease);
}

int64_t core_next_lease_us(const struct core *core)
{
    const struct node *first = TREE_ITEM(tree_first(&core->leases), struct node, in_leases);

    return first ? first->lease_due_us : NEVER_US;
}

void core_expire_leases(struct core *core, int64_t now_us, int64_t steady_us)
{
    while (core_next_lease_us(core) <= steady_us) {
        struct node *node = CONTAINER_OF(tree_first(&core->leases), struct node, in_leases);
        const struct allocation *allocation, *next;

        DL_FOREACH_SAFE (node->allocations, allocation, next)
            if (surely_stopped_us(allocation->run) <= steady_us)
                job_end_without_outcome(
                    core, allocation->run->job, "the broker",
                    arena_printf(&core->effects_arena, "node %s was unreachable for %s", node->name,
                                 format_duration(allocation->run->record->lease_s).text),
                    now_us);
        reindex_leases(core, node);
    }
}

void core_node_arrived(struct core *core, uint32_t id, AttemptId *const *held, size_t held_count,
                       int64_t now_us)
{
    struct node *node = cluster_node(&core->cluster, id);
    NodeRecord record = *node->record;
    const struct allocation *allocation, *next;

    node->unexpected_attempts.len = 0;
    for (size_t i = 0; i < held_count; i++)
        if (!core_attempt(core, id, held[i]))
            VEC_PUSH(node->unexpected_attempts, attempt_id_copy(held[i]));
    cluster_set_reachable(&core->cluster, node, true);
    reindex_leases(core, node);
    core->changed = true;
    if (*record.lost_by || record.epoch != core->epoch) {
        record.lost_by = "";
        record.revoked = false;
        record.epoch = core->epoch;
        save_record(core, node, &record);
    }
    DL_FOREACH_SAFE (node->allocations, allocation, next) {
        struct run *run = allocation->run;
        bool listed = run_is_listed(run, held, held_count);

        if (!listed && !run->job->max_attempts) {
            job_undo_start(core, run->job, now_us);
            continue;
        }
        if (!listed)
            job_emit(core, run->job, EFFECT_RESEND);
        if (run->state == RUN_STOPPING)
            job_emit(core, run->job, EFFECT_STOP);
    }
    node_mark_reconciled(core, node);
}

void core_node_left(struct core *core, uint32_t id, int64_t steady_us)
{
    struct node *node = cluster_node(&core->cluster, id);

    node->silent_since_us = steady_us;
    cluster_set_reachable(&core->cluster, node, false);
    reindex_leases(core, node);
    core->changed = true;
}

void core_await_nodes(struct core *core, int64_t now_us, int64_t steady_us)
{
    if (core->queue.waiting)
        core->startup_grace_until_us = now_us + STARTUP_GRACE_US;
    TREE_EACH (node, &core->cluster.nodes, struct node, in_cluster) {
        const struct allocation *allocation;

        if (node->reachable)
            continue;
        /* Its leases start to run out only once it has had the time to connect. */
        core_node_left(core, node->id, steady_us + STARTUP_GRACE_US);
        /*
         * Heartbeats are not saved, so until the next one its jobs count as having run throughout.
         */
        DL_FOREACH (node->allocations, allocation) {
            struct run *run = allocation->run;

            run->ran_us = MAX(attempt_elapsed_us(run->record, now_us), 0);
            run->measured_us = now_us;
        }
    }
}

void core_set_drain(struct core *core, uint32_t id, const char *actor, const char *reason,
                    int64_t changed_us)
{
    struct node *node = cluster_node(&core->cluster, id);
    NodeRecord record = *node->record;

    record.drained_by = (char *)(actor ? actor : "");
    record.drain_reason = (char *)(actor ? reason : "");
    record.drain_changed_us = changed_us;
    save_record(core, node, &record);
}

void core_lose_node(struct core *core, uint32_t id, const char *actor, int64_t now_us)
{
    struct node *node = cluster_node(&core->cluster, id);
    NodeRecord record = *node->record;
    const char *reason =
        arena_printf(&core->effects_arena, "node %s was declared lost by %s", node->name, actor);

    record.lost_by = (char *)actor;
    save_record(core, node, &record);
    while (node->allocations)
        job_end_without_outcome(core, node->allocations->run->job, actor, reason, now_us);
    reindex_leases(core, node);
    node_mark_reconciled(core, node);
}

void core_revoke_node(struct core *core, uint32_t id, const char *actor, int64_t now_us)
{
    struct node *node = cluster_node(&core->cluster, id);
    NodeRecord record = *node->record;
    const char *reason =
        arena_printf(&core->effects_arena, "node %s was revoked by %s", node->name, actor);
    const struct allocation *allocation, *next;

    record.lost_by = (char *)actor;
    record.revoked = true;
    save_record(core, node, &record);
    DL_FOREACH_SAFE (node->allocations, allocation, next) {
        struct run *run = allocation->run;

        if (run->record->lease_s)
            continue;
        /* Without a lease there is no time by which it has stopped, so it must not run again. */
        run->job->max_attempts = run->job->attempts;
        job_end_without_outcome(core, run->job, actor, reason, now_us);
    }
    reindex_leases(core, node);
    node_mark_reconciled(core, node);
}

void core_node_has_account(struct core *core, uint32_t id, uint32_t user_id, bool has_account,
                           int64_t now_us)
{
    availability_note_account(core, user_id, id, has_account, now_us);
}
