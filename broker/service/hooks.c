#include "broker/service/hooks.h"

#include "broker/db/submissions.h"
#include "broker/service/job_info.h"

enum event {
    EVENT_START,
    EVENT_END,
    EVENT_REQUEUE
};

/* Returns NULL if the job asks for no mail. */
static const Mail *mail_of(struct store *store, struct arena *arena, uint64_t job_id)
{
    struct stored_submission submission;

    return submission_of_job(store, arena, job_id, &submission)
               ? submission_spec(store, arena, &submission, job_id)->mail
               : NULL;
}

/*
 * As in Slurm, mail treats an array as one job unless it asks for mail about each task.
 * `ended_array` is the array if this event is its last task's end, and NULL otherwise.
 */
static bool mail_is_due(const Mail *mail, const JobInfo *job, enum event event,
                        const struct submission *ended_array)
{
    bool is_alone = !job->in_array || mail->for_each_task;
    JobState state = job->record->state;

    if (event == EVENT_START)
        return mail->at_start && (is_alone || job->id == job->group_id);
    if (event == EVENT_REQUEUE)
        return mail->at_requeue;
    if (mail->at_time_limit && state == JOB_STATE__TIMEOUT)
        return true;
    if (is_alone)
        return mail->at_end || (mail->at_failure && state != JOB_STATE__COMPLETED);
    return ended_array && (mail->at_end || (mail->at_failure && ended_array->first_failure));
}

static void address_mail(struct store *store, struct arena *arena, HookCall *call, enum event event,
                         const struct submission *ended_array)
{
    const Mail *mail = mail_of(store, arena, call->job->id);

    if (mail && mail_is_due(mail, call->job, event, ended_array))
        call->mail_to = *mail->address ? mail->address : call->job->user;
}

static void save_event(struct broker *broker, struct arena *arena, uint64_t job_id,
                       enum event event)
{
    static char *const names[] = {"start", "end", "requeue"};
    HookCall call = HOOK_CALL__INIT;

    call.event = names[event];
    call.job = job_info_load(broker, arena, job_id);
    if (!call.job)
        return;
    address_mail(broker->store, arena, &call, event, NULL);
    if (event == EVENT_REQUEUE && !*call.mail_to)
        return;

    uint64_t number = hook_queue_add(&broker->hooks.queue, broker->store, &call);

    if (event == EVENT_END && call.job->in_array)
        VEC_PUSH(broker->hooks.task_ends, (struct task_end){job_id, number});
}

/* The job is described at once, since it may be requeued or pruned before the hook runs. */
static void note(struct broker *broker, uint64_t job_id, enum event event)
{
    if (!broker->config.hook)
        return;

    /* One step can end a million jobs, so each description is freed before the next is made. */
    struct arena arena = {0};

    save_event(broker, &arena, job_id, event);
    arena_free(&arena);
}

void hooks_note_start(struct broker *broker, uint64_t job_id)
{
    note(broker, job_id, EVENT_START);
}

void hooks_note_end(struct broker *broker, uint64_t job_id)
{
    note(broker, job_id, EVENT_END);
}

void hooks_note_requeue(struct broker *broker, uint64_t job_id)
{
    note(broker, job_id, EVENT_REQUEUE);
}

static void mark_as_last(struct store *store, struct arena *arena, uint64_t number,
                         const struct submission *array)
{
    HookCall *call =
        store_load(store, TABLE_HOOK_EVENTS, key_of_id(number), arena, &hook_call__descriptor);

    call->array_has_failed = array->first_failure != 0;
    address_mail(store, arena, call, EVENT_END, array);
    store_save(store, TABLE_HOOK_EVENTS, key_of_id(number), call);
}

void hooks_note_last_end(struct broker *broker, const struct submission *submission)
{
    const struct hooks *hooks = &broker->hooks;

    for (size_t i = hooks->task_ends.len; i-- > 0;) {
        if (hooks->task_ends.items[i].job_id - submission->id < submission->job_count) {
            mark_as_last(broker->store, &broker->arena, hooks->task_ends.items[i].number,
                         submission);
            return;
        }
    }
}

int64_t hooks_deliver(struct broker *broker)
{
    VEC_FREE(broker->hooks.task_ends);
    return hook_queue_deliver(&broker->hooks.queue, broker->store, broker->config.hook);
}

void hooks_free(struct hooks *hooks)
{
    VEC_FREE(hooks->task_ends);
    hook_queue_free(&hooks->queue);
}
