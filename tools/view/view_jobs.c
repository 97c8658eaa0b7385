#include "tools/view/view_jobs.h"

#include <string.h>

#include "proto/model/cost.h"
#include "tools/client/queue_snapshot.h"
#include "tools/print/job_terms.h"

/* A running job's time is counted on from its last reading, until that reading is this old. */
#define RUN_TIME_MOST_AGE_US (5 * SECOND_US)

enum {
    IDS_PER_QUERY = 2000
};

/* Consecutive jobs mostly have the same texts, and then share one copy. */
static const char *copy_text(struct view *view, const char *text, const char *last_copy)
{
    return last_copy && strcmp(text, last_copy) == 0 ? last_copy : arena_strdup(&view->arena, text);
}

static void copy_texts(struct view *view, struct view_job *job)
{
    const struct view_job *last = job > view->jobs.items ? job - 1 : &(struct view_job){0};

    job->user = copy_text(view, job->user, last->user);
    job->name = copy_text(view, job->name, last->name);
    job->node = copy_text(view, job->node, last->node);
    job->gpu_model = copy_text(view, job->gpu_model, last->gpu_model);
}

struct reading {
    struct view *view;
    const struct view *previous;
};

/* Adds a job from the queue snapshot. If its details have yet to be read, its `user` is NULL. */
static void take_job(void *context, const struct snapshot_job *entry)
{
    const struct reading *reading = context;
    struct view *view = reading->view;
    const struct view_job *known =
        reading->previous ? view_job(reading->previous, entry->place.id) : NULL;
    struct view_job job = known && known->stage == entry->stage ? *known : (struct view_job){0};

    /* A running job's reason changes when it is frozen or its node becomes unreachable. */
    if (job.read_us && strcmp(job.reason, entry->reason) != 0)
        job.read_us = 0;
    job.place = entry->place;
    job.stage = entry->stage;
    job.ordinal = entry->ordinal;
    job.priority = entry->priority;
    job.reason = entry->reason;
    VEC_PUSH(view->jobs, job);
    if (job.user)
        copy_texts(view, &view->jobs.items[view->jobs.len - 1]);
}

static void fill_in(struct view *view, const JobInfo *info, int64_t now_us)
{
    struct view_job *job =
        job_info_is_whole(info) ? (struct view_job *)view_job(view, info->id) : NULL;

    if (!job)
        return;
    job->user = info->user;
    job->name = info->name;
    job->node = info->node;
    job->gpu_model =
        *info->record->gpu_model ? info->record->gpu_model : info->resources->gpu_model;
    job->submitted_us = info->submitted_us;
    job->started_us = info->record->started_us;
    if (job->place.section == SECTION_RUNNING) {
        job->ran_us = attempt_ran_us(info->record, now_us);
        job->read_us = now_us;
        job->may_be_paused = info->unreachable || *info->warning;
        view->has_paused_jobs |= job->may_be_paused;
    }
    job->gpus = info->resources->gpus;
    job->time_limit_s = job_info_terms(info).time_limit_s;
    job->group_id = info->group_id;
    job->index = info->index;
    job->in_array = info->in_array;
    /* The job has changed state since the snapshot, so it is read again for the next view. */
    if (info->record->state !=
        (job->place.section == SECTION_RUNNING ? JOB_STATE__RUNNING : JOB_STATE__PENDING))
        job->stage = UINT32_MAX;
    copy_texts(view, job);
}

static bool needs_reading(const struct view_job *job, int64_t now_us)
{
    return !job->user || (job->place.section == SECTION_RUNNING &&
                          (job->may_be_paused || now_us - job->read_us > RUN_TIME_MOST_AGE_US));
}

static bool read_details(struct view *view, struct client *client, struct error *error)
{
    uint64_t ids[IDS_PER_QUERY];
    JobQuery query = JOB_QUERY__INIT;
    int64_t now_us = view_now_us(view);
    bool is_read = true;

    query.ids = ids;
    for (size_t at = 0; is_read && at < view->jobs.len;) {
        struct arena arena = {0};

        for (query.n_ids = 0; at < view->jobs.len && query.n_ids < IDS_PER_QUERY; at++)
            if (needs_reading(&view->jobs.items[at], now_us))
                ids[query.n_ids++] = view->jobs.items[at].place.id;
        if (!query.n_ids)
            break;

        const Message *reply = client_ask(client, &arena, MESSAGE_OF(LIST_JOBS, list_jobs, &query),
                                          MESSAGE__BODY_JOBS, error);

        is_read = reply != NULL;
        for (size_t i = 0; reply && i < reply->jobs->n_jobs; i++)
            fill_in(view, reply->jobs->jobs[i], reply->jobs->now_us);
        arena_free(&arena);
    }
    return is_read;
}

bool view_jobs_read(struct view *view, const struct view *previous, struct client *client,
                    struct error *error)
{
    struct queue_snapshot_reader reader = {&view->arena, false, take_job,
                                           &(struct reading){view, previous}};
    size_t kept = 0;

    if (!client_read_queue_snapshot(client, reader, error) || !read_details(view, client, error))
        return false;
    /* Drops the jobs that ended and were pruned between the two requests. */
    VEC_EACH (job, view->jobs)
        if (job->user)
            view->jobs.items[kept++] = *job;
    view->jobs.len = kept;
    view_order_jobs(view);
    return true;
}

bool view_jobs_copy(struct view *view, const struct view *previous, struct client *client,
                    struct error *error)
{
    const char *reason = NULL;

    VEC_EACH (job, previous->jobs) {
        VEC_PUSH(view->jobs, *job);

        struct view_job *copy = &view->jobs.items[view->jobs.len - 1];

        copy_texts(view, copy);
        copy->reason = reason = copy_text(view, job->reason, reason);
    }
    view_order_jobs(view);
    return read_details(view, client, error);
}
