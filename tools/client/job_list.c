#include "tools/client/job_list.h"

#include "proto/model/job_spec.h"

struct placed_job {
    struct job_place place;
    JobInfo *job;
};

static enum job_section section_of(const JobInfo *job)
{
    if (job->record->state != JOB_STATE__PENDING)
        return job_state_is_final(job->record->state) ? SECTION_FINISHED : SECTION_RUNNING;
    return job->n_turn ? SECTION_WAITING : SECTION_HELD;
}

struct job_place job_place_of(const JobInfo *job)
{
    struct job_place place = {section_of(job), .id = job->id};

    for (size_t i = 0; i < MIN(job->n_turn, QUEUE_SNAPSHOT_KEY_PARTS); i++)
        place.turn[i] = job->turn[i];
    return place;
}

int job_places_order(const void *a, const void *b)
{
    const struct job_place *x = a, *y = b;

    if (x->section != y->section)
        return COMPARE(x->section, y->section);
    for (int i = 0; i < QUEUE_SNAPSHOT_KEY_PARTS; i++)
        if (x->turn[i] != y->turn[i])
            return COMPARE(x->turn[i], y->turn[i]);
    return COMPARE(x->id, y->id);
}

static void sort(struct job_listing *listing)
{
    JobInfo **jobs = listing->jobs.items;
    struct placed_job *all = xcalloc(listing->jobs.len + 1, sizeof(*all));

    for (size_t i = 0; i < listing->jobs.len; i++)
        all[i] = (struct placed_job){job_place_of(jobs[i]), jobs[i]};
    qsort(all, listing->jobs.len, sizeof(*all), job_places_order);
    for (size_t i = 0; i < listing->jobs.len; i++)
        jobs[i] = all[i].job;
    free(all);
}

/* Pages are in order of id, so that no job is missed or listed twice if the queue changes. */
bool client_list_jobs(struct client *client, struct arena *arena, JobQuery query,
                      struct job_listing *listing, struct error *error)
{
    do {
        const Message *reply = client_ask(client, arena, MESSAGE_OF(LIST_JOBS, list_jobs, &query),
                                          MESSAGE__BODY_JOBS, error);

        if (!reply)
            return false;
        for (size_t i = 0; i < reply->jobs->n_jobs; i++)
            if (job_info_is_whole(reply->jobs->jobs[i]))
                VEC_PUSH(listing->jobs, reply->jobs->jobs[i]);
        listing->now_us = reply->jobs->now_us;
        query.from_id = reply->jobs->next_id;
    } while (query.from_id);
    sort(listing);
    return true;
}
