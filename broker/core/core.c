/* Submissions and users' requests. What the nodes report is in nodes.c and attempts.c. */
#include "broker/core/core.h"

#include "base/clock.h"
#include "broker/core/fit/accounts.h"
#include "broker/core/fit/limits.h"
#include "broker/core/jobs/dependency_trackers.h"
#include "broker/core/jobs/lifecycle.h"
#include "broker/core/model/run_times.h"
#include "broker/core/schedule/batch_plans.h"
#include "proto/model/job_spec.h"

static int by_last_job(const struct tree_node *a, const struct tree_node *b)
{
    const struct submission *x = CONTAINER_OF(a, struct submission, in_core);
    const struct submission *y = CONTAINER_OF(b, struct submission, in_core);

    return COMPARE(x->id + (x->job_count - 1), y->id + (y->job_count - 1));
}

void core_init(struct core *core, const struct rules *rules, struct catalog catalog)
{
    *core = (struct core){.rules = rules, .catalog = catalog, .next_pass_us = NEVER_US};
    core->requests = (struct request_table){NULL, &core->cluster, rules, catalog};
    core->queue.rules = core->cluster.rules = rules;
    core->queue.catalog = catalog;
    core->queue.core = core;
}

static void recount(struct core *core, int sign)
{
    TREE_EACH (submission, &core->submissions, struct submission, in_core) {
        for (struct job *job = submission->jobs; job < submission->jobs + submission->job_count;
             job++) {
            limits_count(job, sign);
            job->has_key = false;
            if (job->phase == PHASE_WAITING)
                (sign < 0 ? queue_leave : queue_enter)(&core->queue, job);
        }
    }
}

void core_set_rules(struct core *core, const struct rules *rules)
{
    recount(core, -1);
    core->rules = core->queue.rules = core->requests.rules = rules;
    cluster_set_rules(&core->cluster, rules);
    request_table_review(&core->requests);
    queue_reset(&core->queue);
    recount(core, 1);
    core->changed = true;
}

void core_collect(struct core *core)
{
    VEC_EACH (submission, core->finished)
        VEC_PUSH(core->effects, (struct effect){.kind = EFFECT_RETIRE,
                                                .id = (*submission)->has_manifest,
                                                .submission_id = (*submission)->id});
    VEC_EACH (user, core->queue.unsaved) {
        VEC_PUSH(core->effects, (struct effect){.kind = EFFECT_SAVE_TURN,
                                                .user_id = (*user)->id,
                                                .turn = &(*user)->turn});
        (*user)->unsaved = false;
    }
    core->queue.unsaved.len = 0;
}

void core_settle(struct core *core)
{
    VEC_EACH (submission, core->finished) {
        tree_remove(&core->submissions, &(*submission)->in_core);
        free(*submission);
    }
    VEC_FREE(core->finished);
    VEC_FREE(core->effects);
    arena_free(&core->effects_arena);
}

void core_free(struct core *core)
{
    TREE_EACH (submission, &core->submissions, struct submission, in_core)
        for (uint32_t i = 0; i < submission->job_count; i++)
            if (submission->jobs[i].phase != PHASE_ABSENT)
                job_set_phase(core, &submission->jobs[i], PHASE_ABSENT);
    core_settle(core);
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
}

int64_t core_stamp(struct core *core, int64_t now_us)
{
    return core->last_stamp_us = MAX(now_us, core->last_stamp_us + 1);
}

struct submission *core_submission_from(const struct core *core, uint64_t job_id)
{
    struct submission probe = {.id = job_id, .job_count = 1};

    return TREE_ITEM(tree_seek(&core->submissions, &probe.in_core, by_last_job), struct submission,
                     in_core);
}

struct job *core_job_from(const struct core *core, uint64_t id)
{
    for (struct submission *submission; (submission = core_submission_from(core, id));)
        for (id = MAX(id, submission->id); id - submission->id < submission->job_count; id++)
            if (submission->jobs[id - submission->id].phase != PHASE_ABSENT)
                return &submission->jobs[id - submission->id];
    return NULL;
}

struct job *core_job_after(const struct core *core, const struct job *job)
{
    struct submission *own = job->submission;
    struct submission *next = job + 1 < own->jobs + own->job_count
                                  ? own
                                  : TREE_ITEM(tree_next(&own->in_core), struct submission, in_core);
    struct job *likely = !next         ? NULL
                         : next == own ? &own->jobs[job->id + 1 - own->id]
                                       : next->jobs;

    return !likely || likely->phase != PHASE_ABSENT ? likely : core_job_from(core, likely->id);
}

struct job *core_job(const struct core *core, uint64_t id)
{
    struct submission *submission = core_submission_from(core, id);

    if (!submission || submission->id > id)
        return NULL;

    struct job *job = &submission->jobs[id - submission->id];

    return job->phase == PHASE_ABSENT ? NULL : job;
}

/* The tasks of an array have one name, so a singleton's take turns. */
static uint32_t throttle_of(const JobSpec *spec)
{
    for (size_t i = 0; spec->n_array && i < spec->n_dependencies; i++)
        if (spec->dependencies[i]->kind == DEPENDENCY_KIND__DEPENDENCY_SINGLETON)
            return 1;
    return spec->n_array ? spec->throttle : 0;
}

static Reach reach_of(const JobSpec *spec, const struct job_origin *origin)
{
    Reach reach = REACH__INIT;
    unsigned hash;

    reach.origin = (char *)origin->site;
    reach.sites = spec->sites;
    reach.n_sites = spec->n_sites;
    reach.needs_shared_files = !origin->manifest && !spec->directory.len;
    if (spec->directory.len) {
        HASH_VALUE(spec->directory.data, (unsigned)spec->directory.len, hash);
        reach.directory = (uint64_t)origin->user_id << 32 | hash;
    }
    if (origin->manifest) {
        reach.manifest_bytes = origin->manifest->bytes;
        reach.samples = origin->manifest->samples;
        reach.n_samples = origin->manifest->n_samples;
    }
    return reach;
}

uint32_t core_name_hash(const char *name)
{
    unsigned hash;

    HASH_VALUE(name, (unsigned)strlen(name), hash);
    return *name ? hash | 1 : 0;
}

struct job_template core_make_template(struct core *core, const JobSpec *spec,
                                       const struct job_origin *origin)
{
    Reach reach = reach_of(spec, origin);
    Resources wanted = *spec->resources;

    if (origin->ignores_qos)
        wanted.qos = "";
    if (origin->ignores_account)
        wanted.account = "";
    return (struct job_template){request_get(&core->requests, &wanted, &reach),
                                 spec->hold,
                                 (uint8_t)spec->max_attempts,
                                 spec->nice,
                                 throttle_of(spec),
                                 core_name_hash(spec->name),
                                 spec->deadline_us,
                                 origin->directory,
                                 spec->replica_mode != REPLICA_MODE__REPLICA_MODE_NONE};
}

void core_drop_template(struct core *core, struct job_template *order)
{
    request_release(&core->requests, order->request);
}

static bool has_nodes_for(const struct core *core, const Reach *reach)
{
    VEC_EACH (gpu_type, core->cluster.gpu_types)
        for (size_t i = 0; i < reach->n_sites; i++)
            if (tree_size(&(*gpu_type)->groups) &&
                strcmp(reach->sites[i], (*gpu_type)->site->name) == 0)
                return true;
    return !reach->n_sites && tree_size(&core->cluster.nodes);
}

bool core_could_run(struct core *core, const struct job_template *order, struct error *error)
{
    request_resolve(&core->requests, order->request);
    if (!has_nodes_for(core, order->request->reach) ||
        fit_ever(&(struct fit_query){.request = order->request}, false))
        return true;
    fit_explain(&core->cluster, order->request, error);
    return false;
}

static void note_service(struct core *core, struct user *user, struct service service)
{
    enum {
        ENDED_KEPT = 16
    };
    size_t kept = 0;

    /* In bulk, so that it costs each submission little. */
    if (user->services.len == user->services.cap) {
        for (size_t i = 0; i < user->services.len; i++) {
            struct service old = user->services.items[i];
            const struct submission *live = core_submission_from(core, old.id);

            if (user->services.len - i <= ENDED_KEPT || (live && live->id <= old.id))
                user->services.items[kept++] = old;
        }
        user->services.len = kept;
    }
    VEC_PUSH(user->services, service);
}

void core_submit(struct core *core, uint64_t id, uint32_t user_id, int64_t stamp_us,
                 uint32_t job_count, const struct job_template *orders, size_t order_count)
{
    struct submission *submission =
        xcalloc(1, sizeof(*submission) + job_count * sizeof(struct job));

    *submission = (struct submission){
        .id = id,
        .user = queue_user(&core->queue, user_id),
        .submitted_us = stamp_us,
        .job_count = job_count,
        .directory = orders[0].directory,
        .has_manifest = orders[0].request->reach->manifest_bytes > 0,
        .throttle = orders[0].throttle,
        .expiry_us = NEVER_US,
    };
    tree_insert(&core->submissions, &submission->in_core, by_last_job);
    core->last_stamp_us = MAX(core->last_stamp_us, stamp_us);
    if (orders[0].is_replica)
        note_service(core, submission->user,
                     (struct service){id, order_count > 1 ? 1 : job_count, orders[0].name_hash});
    for (uint32_t i = 0; i < job_count; i++) {
        const struct job_template *order = &orders[order_count > 1 ? i : 0];
        struct job *job = &submission->jobs[i];

        *job = (struct job){.id = id + i,
                            .submission = submission,
                            .request = order->request,
                            .max_attempts = order->max_attempts,
                            .nice = order->nice,
                            .is_replica = order->is_replica,
                            .is_restored = core->holds_restored && id < core->first_job_id &&
                                           order->max_attempts,
                            .name_hash = order->name_hash,
                            .deadline_us = order->deadline_us};
        job->request->holders++;
        job_set_phase(core, job, order->hold ? PHASE_HELD : PHASE_WAITING);
    }
}

static void set_priority(struct core *core, struct job *job, int32_t priority)
{
    if (priority == job->priority)
        return;
    queue_leave(&core->queue, job);
    job->priority = priority;
    queue_enter(&core->queue, job);
    core->changed = true;
}

bool core_prioritize(struct core *core, struct job *job, int32_t priority)
{
    if (job->run || job->priority == priority)
        return false;
    set_priority(core, job, priority);
    job_emit(core, job, EFFECT_SAVE);
    return true;
}

void core_restore_job(struct core *core, uint64_t id, const JobRecord *record)
{
    struct job *job = core_job(core, id);
    enum phase phase = job_state_is_final(record->state)     ? PHASE_ABSENT
                       : record->state == JOB_STATE__RUNNING ? PHASE_RUNNING
                       : record->held                        ? PHASE_HELD
                                                             : PHASE_WAITING;

    job->attempts = (uint8_t)record->attempts;
    job->serial = record->serial;
    job->final_state = record->state;
    set_priority(core, job, record->priority);
    if (job->is_restored && record->released_epoch == core->epoch)
        job_clear_restored(core, job);
    if (phase != job->phase)
        job_set_phase(core, job, phase);
    if (phase == PHASE_RUNNING)
        job_attach_run(core, job, record, NEVER_US);
}

void core_restore_turn(struct core *core, uint32_t user_id, const UserTurn *turn)
{
    UserTurn *own = &queue_user(&core->queue, user_id)->turn;

    *own = *turn;
    own->base = (ProtobufCMessage)PROTOBUF_C_MESSAGE_INIT(&user_turn__descriptor);
    core->queue.last_start_us = MAX(core->queue.last_start_us, turn->last_start_us);
    core->last_stamp_us = MAX(core->last_stamp_us, turn->last_end_us);
}

static bool cancel(struct core *core, struct job *job, const char *actor, int64_t now_us)
{
    JobRecord record = job_record(job);

    if (*record.reason && !record.preempted)
        return true;
    record.reason = arena_printf(&core->effects_arena, "cancelled by %s", actor);
    record.ended_by = (char *)actor;
    if (job->run) {
        job_stop(core, job, actor, record.reason, false);
        return true;
    }
    record.state = JOB_STATE__CANCELLED;
    record.held = false;
    record.ended_us = MAX(now_us, job->submission->submitted_us);
    job_finish(core, job, &record);
    return true;
}

bool core_requeue(struct core *core, struct job *job, const char *actor, struct error *error)
{
    JobRecord *record = job->run->record;

    if (run_is_cancelled(job->run))
        return FAIL(error, "it is being stopped for good: %s", record->reason);
    if (!job->max_attempts)
        return FAIL(error, "it is newer than the backup that the broker was restored from");
    if (job->attempts >= MOST_ATTEMPTS)
        return FAIL(error, "it has had its %d attempts; submit it again", MOST_ATTEMPTS);
    record->requeued = true;
    job_clear_restored(core, job);
    job_stop(core, job, actor, arena_printf(&core->effects_arena, "requeued by %s", actor), true);
    return true;
}

void core_confine(struct core *core, struct job *job, const char *site)
{
    struct resource_request *wider = job->request;
    Reach reach = *wider->reach;

    reach.sites = (char **)&site;
    reach.n_sites = 1;
    queue_leave(&core->queue, job);
    job->request = request_get(&core->requests, wider->wanted, &reach);
    request_resolve(&core->requests, job->request);
    queue_enter(&core->queue, job);
    request_release(&core->requests, wider);
}

bool core_release_restored(struct core *core, struct job *job)
{
    if (job->phase == PHASE_ABSENT || !job->is_restored)
        return false;
    job_clear_restored(core, job);
    job_emit(core, job, EFFECT_SAVE);
    return true;
}

bool core_control(struct core *core, struct job *job, Action action, const char *actor,
                  int64_t now_us)
{
    if (action == ACTION__ACTION_CANCEL)
        return cancel(core, job, actor, now_us);
    if (action == ACTION__ACTION_HOLD && job->phase != PHASE_HELD && job->phase != PHASE_RUNNING &&
        job->phase != PHASE_ABSENT) {
        job_set_phase(core, job, PHASE_HELD);
    } else if (action == ACTION__ACTION_RELEASE && job->phase == PHASE_HELD) {
        job_clear_restored(core, job);
        job_set_phase(core, job, PHASE_WAITING);
    } else {
        return action == ACTION__ACTION_RELEASE && core_release_restored(core, job);
    }
    job_emit(core, job, EFFECT_SAVE);
    return true;
}
