#include "broker/core/travel.h"

#include "base/units.h"

/* 100 Mbit/s, for a link that has carried nothing yet. */
#define USUAL_BYTES_PER_S (100 * 1000 * 1000 / 8)
/* Finer differences are noise, and would outweigh price and packing. */
#define GRAIN_US (10 * MILLISECOND_US)
#define SOONEST_RETRY_US (5 * SECOND_US)
#define LATEST_RETRY_US (600 * SECOND_US)
/* A transfer dials, greets, opens and reads its index before any data comes. */
enum {
    TRANSFER_ROUND_TRIPS = 8
};

static double missing_share(const Reach *reach, const Condition *node)
{
    size_t missing = reach->n_samples;

    for (size_t i = 0; node->n_cached && i < reach->n_samples; i++)
        missing -= bsearch(&reach->samples[i], node->cached, node->n_cached, sizeof(uint64_t),
                           compare_u64) != NULL;
    return reach->n_samples ? (double)missing / (double)reach->n_samples : 1;
}

int64_t travel_time_us(const struct demand *demand, const struct node *node)
{
    const struct site *site = node->site;
    bool is_abroad = demand->origin && demand->origin != site;
    double time_us = is_abroad ? (double)site->round_trip_us : 0;

    /* At home a node counts as sharing the submitter's files, unless it says that it does not. */
    if (demand->reach->parcel_bytes && (is_abroad || node->inventory->no_shared_files))
        time_us += TRANSFER_ROUND_TRIPS * (double)site->round_trip_us +
                   missing_share(demand->reach, node->condition) *
                       (double)demand->reach->parcel_bytes * SECOND_US /
                       (double)(site->bytes_per_s ? site->bytes_per_s : USUAL_BYTES_PER_S);
    return (int64_t)(MIN(time_us, (double)(DURATION_MAX_S * SECOND_US)) / GRAIN_US) * GRAIN_US;
}

bool travel_lacks_directory(const struct ask *ask, const struct node *node)
{
    if (!ask->user)
        return false;
    VEC_EACH (absence, ask->demand->absences)
        if (absence->node_id == node->id && absence->until_us > ask->now_us)
            return true;
    return ask->demand->reach->needs_shared_files && node->inventory->no_shared_files;
}

/* So that other jobs, which ask for the same from another directory, do not wait behind these. */
static void set_apart(struct core *core, struct job *job)
{
    struct submission *submission = job->submission;
    struct demand *shared = job->demand;
    Reach reach = *shared->reach;

    reach.directory = submission->directory | 1;

    struct demand *own = demand_get(&core->demands, shared->wanted, &reach);

    shared->holders++;
    for (struct job *each = submission->jobs; each < submission->jobs + submission->job_count;
         each++) {
        if (each->demand != shared)
            continue;
        queue_leave(&core->queue, each);
        each->demand = own;
        own->holders++;
        shared->holders--;
        queue_enter(&core->queue, each);
    }
    demand_release(&core->demands, shared);
    demand_release(&core->demands, own);
}

void travel_note_no_directory(struct core *core, struct job *job, int64_t now_us)
{
    int64_t waited_us = now_us - job->submission->submitted_us;
    struct bar absence = {job->run->node->id,
                          now_us + MIN(MAX(waited_us, SOONEST_RETRY_US), LATEST_RETRY_US)};

    if (!job->demand->reach->directory)
        set_apart(core, job);
    for (size_t i = job->demand->absences.len; i-- > 0;)
        if (job->demand->absences.items[i].node_id == absence.node_id)
            VEC_DROP(job->demand->absences, i);
    VEC_PUSH(job->demand->absences, absence);
}

int64_t travel_next_try_us(const struct ask *ask)
{
    int64_t next_us = NEVER_US;

    VEC_EACH (absence, ask->demand->absences)
        if (absence->until_us > ask->now_us)
            next_us = MIN(next_us, absence->until_us);
    return next_us;
}
