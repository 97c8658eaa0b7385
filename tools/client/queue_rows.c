#include "tools/client/queue_rows.h"

#include <string.h>

#include "tools/client/queue_snapshot.h"

enum {
    KEPT_REQUESTS = 61
};

struct reading {
    struct arena *arena;
    struct queue_rows *listing;
    VEC(uint64_t) started; /* the jobs that must be read in full */
    Resources *requests[KEPT_REQUESTS];
};

/* Returns a Resources with these values, which is shared with recent rows that had the same. */
static Resources *request_for(struct reading *at, uint32_t gpus, uint32_t limit_s, char *model)
{
    Resources **kept = &at->requests[(gpus * 7 + limit_s + (unsigned char)*model) % KEPT_REQUESTS];

    if (!*kept || (*kept)->gpus != gpus || (*kept)->time_limit_s != limit_s ||
        strcmp((*kept)->gpu_model, model) != 0) {
        resources__init(*kept = arena_alloc(at->arena, sizeof(Resources)));
        (*kept)->gpus = gpus;
        (*kept)->time_limit_s = limit_s;
        (*kept)->gpu_model = model;
    }
    return *kept;
}

static void take_job(void *context, const struct snapshot_job *job)
{
    struct reading *at = context;

    if (job->stage)
        VEC_PUSH(at->started, job->place.id);
    else
        VEC_PUSH(at->listing->jobs,
                 (struct queue_row){job->place, job->user, job->name, job->reason,
                                    request_for(at, job->gpus, job->time_limit_s, job->gpu_model),
                                    NULL, job->array_id, job->ordinal, job->index});
}

static bool read_in_full(struct client *client, struct reading *at, JobQuery query,
                         struct error *error)
{
    struct job_listing full = {0};
    bool is_read = client_list_jobs(client, at->arena, query, &full, error);

    VEC_EACH (each, full.jobs) {
        const JobInfo *job = *each;
        struct queue_row row = {job_place_of(job),
                                job->user,
                                job->name,
                                *job->record->reason ? job->record->reason : job->warning,
                                job->resources,
                                job,
                                job->in_array ? job->group_id : 0,
                                job->ordinal,
                                job->index};

        /* A job that is asked for by its id may have ended since the snapshot. */
        if (query.finished_too || row.place.section != SECTION_FINISHED)
            VEC_PUSH(at->listing->jobs, row);
    }
    at->listing->now_us = full.now_us;
    VEC_FREE(full.jobs);
    return is_read;
}

bool client_list_queue_rows(struct client *client, struct arena *arena, const JobQuery *query,
                            struct queue_rows *listing, struct error *error)
{
    struct reading at = {arena, listing};
    JobQuery started = JOB_QUERY__INIT;

    if (query)
        return read_in_full(client, &at, *query, error);

    bool is_listed = client_read_queue_snapshot(
        client, (struct queue_snapshot_reader){arena, true, take_job, &at}, error);

    started.ids = at.started.items;
    started.n_ids = at.started.len;
    is_listed = is_listed && (!started.n_ids || read_in_full(client, &at, started, error));
    if (listing->jobs.len)
        qsort(listing->jobs.items, listing->jobs.len, sizeof(struct queue_row), job_places_order);
    VEC_FREE(at.started);
    return is_listed;
}
