#include "tools/client/brief.h"

#include <string.h>

enum {
    KEPT_REQUESTS = 61
};

struct reading {
    struct arena *arena;
    struct brief_listing *listing;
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

static void take_page(struct reading *at, const Standings *page)
{
    const char **reasons = ARENA_ARRAY(at->arena, const char *, page->n_words);
    const uint64_t *figures = page->figures;
    char *labels = blob_text(at->arena, page->labels);
    uint64_t id = 0, turn[STANDING_TURN_NUMBERS] = {0};
    uint32_t ordinal = 0;

    for (size_t i = 0; i < page->n_words; i++)
        reasons[i] = arena_strdup(at->arena, page->words[i]);
    for (size_t i = 0; i < page->n_id_steps; i++) {
        id += page->id_steps[i];
        ordinal += (uint32_t)page->ordinal_steps[i];
        for (size_t j = 0; j < STANDING_TURN_NUMBERS; j++)
            turn[j] += (uint64_t)page->turn_steps[STANDING_TURN_NUMBERS * i + j];
        if (page->stages[i]) {
            VEC_PUSH(at->started, id);
            continue;
        }

        struct brief_job job = {{ordinal ? SECTION_WAITING : SECTION_HELD, .id = id},
                                .reason = reasons[page->reasons[i]],
                                .array_id = figures[2],
                                .ordinal = ordinal,
                                .index = (uint32_t)figures[3]};

        if (ordinal)
            memcpy(job.place.turn, turn, sizeof(turn));
        job.user = take_label(&labels);
        job.name = take_label(&labels);
        job.request =
            request_for(at, (uint32_t)figures[0], (uint32_t)figures[1], take_label(&labels));
        figures += STANDING_FIGURES;
        VEC_PUSH(at->listing->jobs, job);
    }
}

static bool read_page(struct client *client, struct reading *at, StandingsQuery *query,
                      struct error *error)
{
    const Message *request = MESSAGE_OF(READ_STANDINGS, read_standings, query);
    struct arena arena = {0};
    const Message *reply = client_ask(client, &arena, request, MESSAGE__BODY_STANDINGS, error);
    bool is_read =
        reply &&
        (is_well_formed(reply->standings) ||
         FAIL(error, "the broker's list of jobs is not understood; upgrade the older of the two"));

    if (is_read && (query->from_id = reply->standings->next_id))
        client_ask_ahead(client, request);
    if (is_read)
        take_page(at, reply->standings);
    arena_free(&arena);
    return is_read;
}

static bool read_in_full(struct client *client, struct reading *at, JobQuery query,
                         struct error *error)
{
    struct job_listing full = {0};
    bool is_read = client_list_jobs(client, at->arena, query, &full, error);

    VEC_EACH (each, full.jobs) {
        const JobInfo *job = *each;
        struct brief_job brief = {job_place_of(job),
                                  job->user,
                                  job->name,
                                  *job->record->reason ? job->record->reason : job->warning,
                                  job->resources,
                                  job,
                                  job->in_array ? job->group_id : 0,
                                  job->ordinal,
                                  job->index};

        /* One that is asked for by its id may have ended meanwhile. */
        if (query.finished_too || brief.place.section != SECTION_FINISHED)
            VEC_PUSH(at->listing->jobs, brief);
    }
    at->listing->now_us = full.now_us;
    VEC_FREE(full.jobs);
    return is_read;
}

bool client_list_briefly(struct client *client, struct arena *arena, const JobQuery *query,
                         struct brief_listing *listing, struct error *error)
{
    struct reading at = {arena, listing};
    StandingsQuery pages = STANDINGS_QUERY__INIT;
    JobQuery started = JOB_QUERY__INIT;
    bool is_listed;

    if (query)
        return read_in_full(client, &at, *query, error);
    pages.with_labels = true;
    do
        is_listed = read_page(client, &at, &pages, error);
    while (is_listed && pages.from_id);
    started.ids = at.started.items;
    started.n_ids = at.started.len;
    is_listed = is_listed && (!started.n_ids || read_in_full(client, &at, started, error));
    if (listing->jobs.len)
        qsort(listing->jobs.items, listing->jobs.len, sizeof(struct brief_job), job_places_order);
    VEC_FREE(at.started);
    return is_listed;
}
