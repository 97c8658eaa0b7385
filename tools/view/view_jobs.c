#include "tools/view/view_jobs.h"

#include <string.h>

#include "tools/client/queue_snapshot.h"
#include "tools/print/job_terms.h"

enum {
    IDS_PER_QUERY = 2000
};

/* Neighbours mostly have the same texts, and then share them. */
static const char *keep(struct view *view, const char *text, const char *neighbours)
{
    return neighbours && strcmp(text, neighbours) == 0 ? neighbours
                                                       : arena_strdup(&view->arena, text);
}

static void keep_texts(struct view *view, struct view_job *job)
{
    const struct view_job *last = job > view->jobs.items ? job - 1 : &(struct view_job){0};

    job->user = keep(view, job->user, last->user);
    job->name = keep(view, job->name, last->name);
    job->node = keep(view, job->node, last->node);
    job->gpu_model = keep(view, job->gpu_model, last->gpu_model);
}

struct reading {
    struct view *view;
    const struct view *before;
};

/* A job whose `user` is NULL is yet to be read. */
static void take_job(void *context, const struct snapshot_job *now)
{
    const struct reading *at = context;
    struct view *view = at->view;
    const struct view_job *known = at->before ? view_job(at->before, now->place.id) : NULL;
    struct view_job job = known && known->stage == now->stage ? *known : (struct view_job){0};

    job.place = now->place;
    job.stage = now->stage;
    job.ordinal = now->ordinal;
    job.priority = now->priority;
    job.reason = now->reason;
    VEC_PUSH(view->jobs, job);
    if (job.user)
        keep_texts(view, &view->jobs.items[view->jobs.len - 1]);
}

static void fill_in(struct view *view, const JobInfo *info)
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
    job->gpus = info->resources->gpus;
    job->time_limit_s = job_info_terms(info).time_limit_s;
    job->group_id = info->group_id;
    job->index = info->index;
    job->in_array = info->in_array;
    /* It has moved on since the snapshot was taken, and is read again for the next view. */
    if (info->record->state !=
        (job->place.section == SECTION_RUNNING ? JOB_STATE__RUNNING : JOB_STATE__PENDING))
        job->stage = UINT32_MAX;
    keep_texts(view, job);
}

static bool read_unknown(struct view *view, struct client *client, struct error *error)
{
    uint64_t ids[IDS_PER_QUERY];
    JobQuery query = JOB_QUERY__INIT;
    bool is_read = true;

    query.ids = ids;
    for (size_t at = 0; is_read && at < view->jobs.len;) {
        struct arena arena = {0};

        for (query.n_ids = 0; at < view->jobs.len && query.n_ids < IDS_PER_QUERY; at++)
            if (!view->jobs.items[at].user)
                ids[query.n_ids++] = view->jobs.items[at].place.id;
        if (!query.n_ids)
            break;

        const Message *reply = client_ask(client, &arena, MESSAGE_OF(LIST_JOBS, list_jobs, &query),
                                          MESSAGE__BODY_JOBS, error);

        is_read = reply != NULL;
        for (size_t i = 0; reply && i < reply->jobs->n_jobs; i++)
            fill_in(view, reply->jobs->jobs[i]);
        arena_free(&arena);
    }
    return is_read;
}

bool view_read_jobs(struct view *view, const struct view *before, struct client *client,
                    struct error *error)
{
    struct queue_snapshot_reader reader = {&view->arena, false, take_job,
                                           &(struct reading){view, before}};
    size_t kept = 0;

    if (!client_read_queue_snapshot(client, reader, error) || !read_unknown(view, client, error))
        return false;
    /* One may have ended and been pruned in between. */
    VEC_EACH (job, view->jobs)
        if (job->user)
            view->jobs.items[kept++] = *job;
    view->jobs.len = kept;
    view_order_jobs(view);
    return true;
}

void view_copy_jobs(struct view *view, const struct view *before)
{
    const char *reason = NULL;

    VEC_EACH (job, before->jobs) {
        VEC_PUSH(view->jobs, *job);

        struct view_job *copy = &view->jobs.items[view->jobs.len - 1];

        keep_texts(view, copy);
        copy->reason = reason = keep(view, job->reason, reason);
    }
    view_order_jobs(view);
}
