#include "broker/core/fit/locality.h"

#include "base/parse/units.h"
#include "base/text.h"
#include "broker/core/queue/queue.h"

/*
 * A link that is not measured yet counts as 1 Gbit/s at the user's site, and 100 Mbit/s elsewhere.
 */
#define USUAL_LOCAL_BYTES_PER_S (1000 * 1000 * 1000 / 8)
#define USUAL_REMOTE_BYTES_PER_S (100 * 1000 * 1000 / 8)
/* Finer differences are noise, and would outweigh price and packing. */
#define RESOLUTION_US (10 * MILLISECOND_US)
#define SOONEST_RETRY_US (5 * SECOND_US)
#define LATEST_RETRY_US (600 * SECOND_US)
#define LATEST_ROOM_RETRY_US (30 * SECOND_US)
/*
 * A transfer connects, shakes hands, opens the files and reads their index before any data flows.
 */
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

int64_t locality_time_us(const struct resource_request *request, const struct node *node)
{
    const struct site *site = node->site;
    bool is_remote = request->origin && request->origin != site;
    int64_t usual_bytes_per_s = is_remote ? USUAL_REMOTE_BYTES_PER_S : USUAL_LOCAL_BYTES_PER_S;
    double time_us = is_remote ? (double)site->round_trip_us : 0;

    if (request->reach->manifest_bytes)
        time_us += TRANSFER_ROUND_TRIPS * (double)site->round_trip_us +
                   missing_share(request->reach, node->condition) *
                       (double)request->reach->manifest_bytes * SECOND_US /
                       (double)(site->bytes_per_s ? site->bytes_per_s : usual_bytes_per_s);
    return (int64_t)(MIN(time_us, (double)(DURATION_MAX_S * SECOND_US)) / RESOLUTION_US) *
           RESOLUTION_US;
}

static bool is_excluded(const struct fit_query *query, const struct node *node, bool for_disk_space)
{
    VEC_EACH (exclusion, query->request->exclusions)
        if (exclusion->node_id == node->id && exclusion->until_us > query->now_us &&
            exclusion->is_for_disk_space == for_disk_space)
            return true;
    return false;
}

bool locality_lacks_directory(const struct fit_query *query, const struct node *node)
{
    return query->user &&
           (is_excluded(query, node, false) ||
            (query->request->reach->needs_shared_files && node->inventory->no_shared_files));
}

bool locality_lacks_disk_space(const struct fit_query *query, const struct node *node)
{
    return query->user && is_excluded(query, node, true);
}

/*
 * Moves the submission's jobs to a request of their own, which `key` tells apart. Otherwise, other
 * jobs with the same request would be kept off the node too, and would wait behind these.
 */
static void give_own_request(struct core *core, struct job *job, uint64_t key)
{
    struct submission *submission = job->submission;
    struct resource_request *shared = job->request;
    Reach reach = *shared->reach;

    reach.directory = key;

    struct resource_request *own = request_get(&core->requests, shared->wanted, &reach);

    /* The user's counts refer to the outline, which must outlast the shared request. */
    request_outline(&core->requests, own);
    shared->references++;
    for (struct job *each = submission->jobs; each < submission->jobs + submission->job_count;
         each++) {
        if (each->request != shared)
            continue;
        queue_leave(&core->queue, each);
        each->request = own;
        own->references++;
        shared->references--;
        queue_enter(&core->queue, each);
    }
    request_release(&core->requests, shared);
    request_release(&core->requests, own);
}

/* The longer a job has waited, the more rarely the node is tried again. */
static void exclude_node(struct job *job, bool for_disk_space, int64_t now_us)
{
    int64_t waited_us = now_us - job->submission->submitted_us,
            latest_us = for_disk_space ? LATEST_ROOM_RETRY_US : LATEST_RETRY_US;
    struct node_exclusion exclusion = {job->run->node->id,
                                       now_us + MIN(MAX(waited_us, SOONEST_RETRY_US), latest_us),
                                       .is_for_disk_space = for_disk_space};

    for (size_t i = job->request->exclusions.len; i-- > 0;)
        if (job->request->exclusions.items[i].node_id == exclusion.node_id)
            VEC_DROP(job->request->exclusions, i);
    VEC_PUSH(job->request->exclusions, exclusion);
}

void locality_note_no_directory(struct core *core, struct job *job, int64_t now_us)
{
    if (!job->request->reach->directory)
        give_own_request(core, job, job->submission->directory | 1);
    exclude_node(job, false, now_us);
}

void locality_note_no_disk_space(struct core *core, struct job *job, const char *cause,
                                 int64_t now_us)
{
    /*
     * Another submission from the same directory may fit, so the key is the submission's. It is
     * even, and a directory's key is always odd.
     */
    uint64_t key = 2 * job->submission->id;

    if (job->request->reach->directory != key)
        give_own_request(core, job, key);

    struct resource_request *request = job->request;

    if (!request->disk_space_error)
        request->disk_space_error = arena_alloc(&request->arena, sizeof(struct error));
    error_set(request->disk_space_error, "%s", cause);
    text_repair(request->disk_space_error->text);
    exclude_node(job, true, now_us);
}

int64_t locality_next_try_us(const struct fit_query *query)
{
    int64_t next_us = NEVER_US;

    VEC_EACH (exclusion, query->request->exclusions)
        if (exclusion->until_us > query->now_us)
            next_us = MIN(next_us, exclusion->until_us);
    return next_us;
}
