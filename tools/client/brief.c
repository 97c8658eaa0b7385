#include "tools/client/brief.h"

#include <string.h>

#include "proto/job_spec.h"
#include "proto/standings.h"

enum {
    KEPT_REQUESTS = 61
};

/* Jobs share their records and requests, since fresh memory costs more than all the rest. */
struct reading {
    struct arena *arena;
    struct job_listing *listing;
    VEC(uint64_t) started; /* these are asked for in full */
    Resources *requests[KEPT_REQUESTS];
};

static bool is_well_formed(const Standings *page)
{
    size_t count = page->n_id_steps, fresh = 0, labels = 0;

    if (page->n_stages != count || page->n_ordinal_steps != count || page->n_reasons != count ||
        page->n_turn_steps != STANDING_TURN_NUMBERS * count)
        return false;
    for (size_t i = 0; i < count; i++) {
        if (page->reasons[i] >= page->n_words)
            return false;
        fresh += !page->stages[i];
    }
    for (size_t i = 0; i < page->labels.len; i++)
        labels += !page->labels.data[i];
    return labels == STANDING_LABELS * fresh && page->n_figures == STANDING_FIGURES * fresh;
}

static char *take_label(char **rest)
{
    char *label = *rest;

    *rest += strlen(label) + 1;
    return label;
}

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

static void take_page(struct reading *at, Standings *page)
{
    JobRecord *records = ARENA_ARRAY(at->arena, JobRecord, page->n_words);
    const uint64_t *figures = page->figures;
    char *labels = (char *)page->labels.data;
    uint32_t ordinal = 0;
    uint64_t id = 0;

    for (size_t i = 0; i < page->n_words; i++) {
        job_record__init(&records[i]);
        records[i].reason = page->words[i];
    }
    for (size_t i = STANDING_TURN_NUMBERS; i < page->n_turn_steps; i++)
        page->turn_steps[i] = (int64_t)((uint64_t)page->turn_steps[i] +
                                        (uint64_t)page->turn_steps[i - STANDING_TURN_NUMBERS]);
    for (size_t i = 0; i < page->n_id_steps; i++) {
        id += page->id_steps[i];
        ordinal += (uint32_t)page->ordinal_steps[i];
        if (page->stages[i]) {
            VEC_PUSH(at->started, id);
            continue;
        }

        ARENA_NEW(at->arena, JobInfo, job, JOB_INFO__INIT);

        job->id = id;
        job->ordinal = ordinal;
        job->turn = page->turn_steps + STANDING_TURN_NUMBERS * i;
        job->n_turn = ordinal ? STANDING_TURN_NUMBERS : 0;
        job->record = &records[page->reasons[i]];
        job->user = take_label(&labels);
        job->name = take_label(&labels);
        job->resources =
            request_for(at, (uint32_t)figures[0], (uint32_t)figures[1], take_label(&labels));
        job->group_id = figures[2];
        job->in_array = job->group_id != 0;
        job->index = (uint32_t)figures[3];
        figures += STANDING_FIGURES;
        VEC_PUSH(at->listing->jobs, job);
    }
}

static bool read_pages(struct client *client, struct reading *at, struct error *error)
{
    StandingsQuery query = STANDINGS_QUERY__INIT;

    query.with_labels = true;
    do {
        const Message *reply =
            client_ask(client, at->arena, MESSAGE_OF(READ_STANDINGS, read_standings, &query),
                       MESSAGE__BODY_STANDINGS, error);

        if (!reply)
            return false;
        if (!is_well_formed(reply->standings))
            return FAIL(
                error, "the broker's list of jobs is not understood; upgrade the older of the two");
        take_page(at, reply->standings);
        query.from_id = reply->standings->next_id;
    } while (query.from_id);
    return true;
}

bool client_list_briefly(struct client *client, struct arena *arena, struct job_listing *listing,
                         struct error *error)
{
    struct reading at = {arena, listing};
    JobQuery query = JOB_QUERY__INIT;
    bool is_listed = read_pages(client, &at, error);

    query.ids = at.started.items;
    query.n_ids = at.started.len;
    if (is_listed && query.n_ids)
        is_listed = client_list_jobs(client, arena, query, listing, error);
    else
        job_listing_sort(listing);
    /* Some have ended meanwhile, and those sort last. */
    while (listing->jobs.len &&
           job_state_is_final(listing->jobs.items[listing->jobs.len - 1]->record->state))
        listing->jobs.len--;
    VEC_FREE(at.started);
    return is_listed;
}
