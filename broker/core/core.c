/* Creates and destroys the core, runs its scheduling passes, and hands out its effects. */
#include "broker/core/core.h"

#include <utlist.h>

#include "base/clock.h"
#include "broker/core/fit/accounts.h"
#include "broker/core/fit/limits.h"
#include "broker/core/jobs/dependencies.h"
#include "broker/core/jobs/dependency_trackers.h"
#include "broker/core/jobs/lifecycle.h"
#include "broker/core/model/run_times.h"
#include "broker/core/queue/policy.h"
#include "broker/core/schedule/batch_plans.h"
#include "broker/core/schedule/schedule.h"
#include "broker/core/schedule/search_task.h"
#include "broker/core/search/search.h"

struct rules rules_default(void)
{
    return (struct rules){.policy = policy_named("ordinal"),
                          .placement = placement_named("min-min"),
                          .patience_us = 12 * HOUR_US,
                          .lease_s = 30 * 60,
                          .ageing_s = 3600,
                          .half_life_s = 7 * 24 * 3600,
                          .preempt_grace_s = USUAL_PREEMPT_GRACE_S,
                          .backfill = BACKFILL_EASY,
                          .currency = "",
                          .default_qos = ""};
}

struct core *core_create(const struct rules *rules, struct catalog catalog)
{
    struct core *core = xcalloc(1, sizeof(*core));

    *core = (struct core){.rules = rules, .catalog = catalog, .next_pass_us = NEVER_US};
    core->requests = (struct request_table){NULL, &core->cluster, catalog};
    core->queue.rules = core->cluster.rules = rules;
    core->queue.keys_policy = rules->policy;
    core->queue.catalog = catalog;
    core->queue.core = core;
    return core;
}

static void count_runs(struct core *core, const struct site *site, int sign)
{
    const struct allocation *allocation;

    TREE_EACH (node, &core->cluster.nodes, struct node, in_cluster)
        DL_FOREACH (node->site == site ? node->allocations : NULL, allocation)
            limits_count_run(allocation->run, sign);
}

void core_set_rules(struct core *core, const struct rules *rules)
{
    core->rules = rules;
    cluster_set_rules(&core->cluster, rules);
    queue_set_rules(&core->queue, rules);
    core->changed = true;
}

void core_set_site_rules(struct core *core, const char *name, const struct rules *rules)
{
    struct site *site = sites_get(&core->cluster.sites, name);
    bool had_levels = site->has_levels;

    count_runs(core, site, -1);
    cluster_set_site_rules(&core->cluster, site, rules ? rules : &rules_none);
    count_runs(core, site, 1);
    if (had_levels || site->has_levels)
        queue_note_new_levels(&core->queue);
    core->changed = true;
}

void core_set_first_site(struct core *core, const char *name)
{
    snprintf(core->cluster.sites.first_site, sizeof(core->cluster.sites.first_site), "%s", name);
}

const struct effect *core_collect_effects(struct core *core, int64_t now_us, size_t *count)
{
    /* This cannot wait for a pass, since whoever waits for a job must learn that it is blocked. */
    dependency_sets_review(core, now_us);
    VEC_EACH (submission, core->finished)
        VEC_PUSH(core->effects, (struct effect){.kind = EFFECT_END_SUBMISSION,

                                                .submission_id = (*submission)->id,
                                                .submission = *submission});
    VEC_EACH (user, core->queue.unsaved) {
        VEC_PUSH(core->effects, (struct effect){.kind = EFFECT_SAVE_USER,
                                                .user_id = (*user)->id,
                                                .user_record = &(*user)->record});
        (*user)->unsaved = false;
    }
    core->queue.unsaved.len = 0;
    *count = core->effects.len;
    return core->effects.items;
}

void core_clear_effects(struct core *core)
{
    VEC_EACH (submission, core->finished) {
        tree_remove(&core->submissions, &(*submission)->in_core);
        free(*submission);
    }
    VEC_FREE(core->finished);
    VEC_FREE(core->effects);
    arena_free(&core->effects_arena);
}

void core_destroy(struct core *core)
{
    TREE_EACH (submission, &core->submissions, struct submission, in_core)
        for (uint32_t i = 0; i < submission->job_count; i++)
            if (submission->jobs[i].phase != PHASE_ABSENT)
                job_set_phase(core, &submission->jobs[i], PHASE_ABSENT);
    core_clear_effects(core);
    VEC_EACH (reservation, core->reservations)
        arena_free(&reservation->arena);
    VEC_FREE(core->reservations);
    VEC_FREE(core->preemptors);
    trackers_trim(core, 0);
    VEC_FREE(core->noted_jobs);
    VEC_FREE(core->throttles_due);
    VEC_FREE(core->waits);
    plans_free(core);
    run_times_free(core);
    billing_free(core);
    queue_free(&core->queue);
    cluster_free(&core->cluster);
    free(core);
}

void core_schedule(struct core *core, int64_t now_us)
{
    schedule_run(core, now_us);
}

int64_t core_next_pass_us(const struct core *core)
{
    return schedule_next_pass_us(core);
}

int64_t core_stamp(struct core *core, int64_t now_us)
{
    return next_stamp_us(core, now_us);
}

struct search_task *core_take_search_task(struct core *core, int64_t now_us)
{
    return search_task_take(core, now_us);
}

void core_run_search_task(struct search_task *task, double (*time_used)(void *context),
                          void *context)
{
    task->terms.time_used = time_used;
    task->terms.context = context;
    search_task_run(task);
}

void core_return_search_task(struct core *core, struct search_task *task, int64_t now_us)
{
    if (task->schedule.machine_of)
        search_task_return(core, task, now_us);
    else
        search_task_free(task);
}
