/* Finds and describes unfinished jobs. */
#include "broker/core/explain/reasons.h"
#include "broker/core/model/measured_time.h"
#include "broker/core/model/membership.h"
#include "broker/core/query.h"
#include "broker/core/queue/queue.h"

struct job *core_find_job(const struct core *core, uint64_t from_id, uint64_t end_id,
                          uint32_t user_id, bool is_blocked)
{
    for (struct submission *each = core_submission_from(core, from_id); each && each->id < end_id;
         each = TREE_ITEM(tree_next(&each->in_core), struct submission, in_core)) {
        if (user_id && each->user->id != user_id)
            continue;
        for (uint64_t id = MAX(from_id, each->id); id < MIN(each->id + each->job_count, end_id);
             id++) {
            struct job *job = &each->jobs[id - each->id];

            if (job->phase != PHASE_ABSENT && job_is_blocked(job) == is_blocked)
                return job;
        }
    }
    return NULL;
}

struct job *core_first_job_of(struct core *core, uint32_t user_id)
{
    const struct user *user = core_user(core, user_id);
    const struct tree *jobs = tree_size(&user->running) ? &user->running : &user->waiting;

    return TREE_ITEM(tree_first(jobs), struct job, in_user);
}

JobRecord core_job_record(const struct job *job, int64_t now_us)
{
    return job->run ? measured_time_record(job->run, now_us) : job_record(job);
}

static const char *run_remark(const struct run *run)
{
    if (!run->node->reachable)
        return "unreachable";
    if (run->state == RUN_STOPPING)
        return "stopping";
    if (run->is_frozen)
        return "frozen";
    return run->warned_idle ? "its GPUs are idle" : "";
}

struct job_position core_job_position(struct core *core, struct job *job, int64_t now_us)
{
    queue_refresh(&core->queue, now_us);

    struct job_position position = {queue_ordinal(job), job->phase == PHASE_WAITING};

    if (position.has_sort_key)
        position.sort_key = queue_sort_key(&core->queue, job);
    position.reason = job->run ? run_remark(job->run) : reasons_for_waiting(core, job, now_us);
    return position;
}

static const char *warning_about(const struct core *core, const struct job *job,
                                 struct arena *arena)
{
    const struct run *run = job->run;

    if (job_is_blocked(job))
        return core_blocked_cause(core, job, arena);
    if (!run)
        return job->is_restored ? "it comes from a backup, and starts only after 'gpool release'"
                                : "";
    if (run->is_staging)
        return arena_printf(arena, "its files are on their way to the node (%u%%)",
                            run->staged_percent);
    if (run->is_frozen)
        return "it is frozen until it is certain that no other node runs it";
    return run->warned_idle ? "its GPUs are idle" : "";
}

void core_describe_job(struct core *core, struct job *job, int64_t now_us, struct arena *arena,
                       JobInfo *info)
{
    struct job_position position = core_job_position(core, job, now_us);
    ARENA_NEW(arena, JobRecord, record, JOB_RECORD__INIT);

    *record = core_job_record(job, now_us);
    info->record = record;
    info->ordinal = position.ordinal;
    info->unreachable = job->run && !job->run->node->reachable;
    info->is_restored = job->is_restored;
    info->warning = (char *)warning_about(core, job, arena);
    if (!job->run) {
        ARENA_NEW(arena, Terms, terms, TERMS__INIT);
        const struct site *site = request_main_site(&core->requests, job->request);
        const struct user *user = job->submission->user;

        terms->qos = (char *)(site ? request_qos(job->request, site)->name : "");
        terms->account =
            (char *)(site ? user_account(user, site, job->request->wanted->account) : user->name);
        record->terms = terms;
        record->reason = (char *)position.reason;
    }
    if (position.has_sort_key) {
        info->turn =
            arena_copy(arena, position.sort_key.numbers, sizeof(position.sort_key.numbers));
        info->n_turn = SORT_KEY_PARTS;
    }
}
