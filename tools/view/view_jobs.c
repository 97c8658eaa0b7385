#include "tools/view/view_jobs.h"

#include <string.h>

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

static bool is_whole(const Standings *page)
{
    size_t count = page->n_id_steps;

    for (size_t i = 0; i < page->n_reasons; i++)
        if (page->reasons[i] >= page->n_words)
            return false;
    return page->n_stages == count && page->n_ordinal_steps == count &&
           page->n_priorities == count && page->n_reasons == count &&
           page->n_turn_steps == count * VIEW_TURN_NUMBERS;
}

/* A job whose `user` is NULL is yet to be read. */
static void add_page(struct view *view, const struct view *before, const Standings *page)
{
    const char **words = ARENA_ARRAY(&view->arena, const char *, page->n_words + 1);
    uint64_t id = 0, turn[VIEW_TURN_NUMBERS] = {0};
    uint32_t ordinal = 0;

    for (size_t i = 0; i < page->n_words; i++)
        words[i] = arena_strdup(&view->arena, page->words[i]);
    for (size_t i = 0; i < page->n_id_steps; i++) {
        id += page->id_steps[i];

        const struct view_job *known = before ? view_job(before, id) : NULL;
        struct view_job job =
            known && known->stage == page->stages[i] ? *known : (struct view_job){id};

        job.stage = page->stages[i];
        job.ordinal = ordinal += (uint32_t)page->ordinal_steps[i];
        job.section = job.stage % 2 ? JOB_RUNNING : ordinal ? JOB_WAITING : JOB_KEPT_BACK;
        job.priority = page->priorities[i];
        job.reason = words[page->reasons[i]];
        for (size_t k = 0; k < VIEW_TURN_NUMBERS; k++)
            job.turn[k] =
                (int64_t)(turn[k] += (uint64_t)page->turn_steps[i * VIEW_TURN_NUMBERS + k]);
        VEC_PUSH(view->jobs, job);
        if (job.user)
            keep_texts(view, &view->jobs.items[view->jobs.len - 1]);
    }
}

static bool read_standings(struct view *view, const struct view *before, struct client *client,
                           struct error *error)
{
    StandingsQuery query = STANDINGS_QUERY__INIT;
    bool is_read;

    do {
        struct arena arena = {0};
        const Message *reply =
            client_ask(client, &arena, MESSAGE_OF(READ_STANDINGS, read_standings, &query),
                       MESSAGE__BODY_STANDINGS, error);

        is_read =
            reply && (is_whole(reply->standings) || FAIL(error, "the broker's reply is malformed"));
        if (is_read)
            add_page(view, before, reply->standings);
        query.from_id = is_read ? reply->standings->next_id : 0;
        arena_free(&arena);
    } while (query.from_id);
    return is_read;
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
    /* It has moved on since its standing was read, and is read again for the next view. */
    if (info->record->state !=
        (job->section == JOB_RUNNING ? JOB_STATE__RUNNING : JOB_STATE__PENDING))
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
                ids[query.n_ids++] = view->jobs.items[at].id;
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
    size_t kept = 0;

    if (!read_standings(view, before, client, error) || !read_unknown(view, client, error))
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
