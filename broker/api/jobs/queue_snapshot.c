/* Sends the queue snapshot. tools/client/queue_snapshot.h says why it exists beside JobQuery. */
#include <string.h>

#include "broker/api/handlers.h"
#include "proto/model/job_spec.h"
#include "proto/model/queue_snapshot.h"

_Static_assert((int)SORT_KEY_PARTS == (int)QUEUE_SNAPSHOT_KEY_PARTS,
               "the snapshot has the whole sort key");

enum {
    SPEC_NAME_FIELD = 1,
    SPEC_ARRAY_FIELD = 7,
    PAGE_JOBS = 4000,
    JOBS_PER_ROW = 10 /* for the rate limit, if no labels are read from the store */
};

struct page {
    QueueSnapshot out;
    uint64_t last_id;
    uint32_t last_ordinal;
    struct sort_key last_key;
    struct buffer labels;
    struct arena array_arena;
    const JobSpec *array; /* the spec of the last array that was seen */
    uint64_t array_id;
};

static uint32_t reason_index(QueueSnapshot *out, const char *reason)
{
    uint32_t place = 0;

    while (place < out->n_reason_texts && strcmp(out->reason_texts[place], reason) != 0)
        place++;
    if (place == out->n_reason_texts)
        out->reason_texts[out->n_reason_texts++] = (char *)reason;
    return place;
}

static void add_job(struct broker *broker, struct page *page, struct job *job)
{
    QueueSnapshot *out = &page->out;
    struct job_position position = core_job_position(broker->core, job, broker->now_us);
    uint32_t ordinal = position.ordinal;
    struct sort_key key = position.has_sort_key ? position.sort_key : page->last_key;

    out->id_steps[out->n_id_steps++] = job->id - page->last_id;
    out->stages[out->n_stages++] = 2 * job->serial + (job->run != NULL);
    out->ordinal_steps[out->n_ordinal_steps++] = (int32_t)(ordinal - page->last_ordinal);
    out->priorities[out->n_priorities++] = job->priority;
    out->reasons[out->n_reasons++] = reason_index(out, position.reason);
    for (int i = 0; i < SORT_KEY_PARTS; i++)
        out->sort_key_steps[out->n_sort_key_steps++] =
            (int64_t)((uint64_t)key.numbers[i] - (uint64_t)page->last_key.numbers[i]);
    page->last_id = job->id;
    page->last_ordinal = ordinal;
    page->last_key = key;
}

/*
 * Returns the job's name. Unpacking every spec would take a third of the time, so only an array's
 * is unpacked, and kept in the page.
 */
static blob name_of(struct store *store, struct page *page, const struct job *job)
{
    uint64_t first_id = job->submission->id;
    blob spec = {0}, name = {0};

    if (page->array_id == first_id)
        return blob_of_text(page->array->name);
    /* An array has one spec, under its first task's id. */
    if (!store_get(store, TABLE_SPECS, key_of_id(job->id), &spec))
        store_get(store, TABLE_SPECS, key_of_id(first_id), &spec);
    if (codec_find_field(spec, SPEC_ARRAY_FIELD, &(blob){0})) {
        arena_free(&page->array_arena);
        page->array = codec_unpack(&page->array_arena, &job_spec__descriptor, spec);
        page->array_id = page->array ? first_id : 0;
    }
    codec_find_field(spec, SPEC_NAME_FIELD, &name);
    return name;
}

static void add_labels(struct store *store, struct page *page, const struct job *job)
{
    const struct submission *submission = job->submission;
    const Resources *wanted = job->request->wanted;
    blob labels[QUEUE_SNAPSHOT_LABELS] = {blob_of_text(submission->user->name),
                                          name_of(store, page, job),
                                          blob_of_text(wanted->gpu_model)};
    bool in_array = page->array_id == submission->id;
    uint64_t figures[QUEUE_SNAPSHOT_FIGURES] = {
        wanted->gpus, wanted->time_limit_s, in_array ? submission->id : 0,
        in_array ? spec_array_index(page->array, (uint32_t)(job->id - submission->id)) : 0};

    for (const blob *label = labels; label < labels + QUEUE_SNAPSHOT_LABELS; label++) {
        /* A NUL inside a name ends it, as it would if the spec were unpacked. */
        buffer_add(&page->labels, label->data,
                   label->len ? strnlen((char *)label->data, label->len) : 0);
        buffer_add(&page->labels, "", 1);
    }
    memcpy(page->out.figures + page->out.n_figures, figures, sizeof(figures));
    page->out.n_figures += QUEUE_SNAPSHOT_FIGURES;
}

void handle_read_queue_snapshot(const struct request *request)
{
    const QueueSnapshotQuery *query = request->message->read_queue_snapshot;
    struct broker *broker = request->broker;
    struct arena *arena = request->arena;
    struct page page = {QUEUE_SNAPSHOT__INIT};
    QueueSnapshot *out = &page.out;
    struct job *job = core_job_from(broker->core, query->from_id);
    bool with_labels = query->with_labels;

    out->figures =
        ARENA_ARRAY(arena, uint64_t, (size_t)with_labels * PAGE_JOBS * QUEUE_SNAPSHOT_FIGURES);
    out->id_steps = ARENA_ARRAY(arena, uint64_t, PAGE_JOBS);
    out->stages = ARENA_ARRAY(arena, uint32_t, PAGE_JOBS);
    out->ordinal_steps = ARENA_ARRAY(arena, int32_t, PAGE_JOBS);
    out->sort_key_steps = ARENA_ARRAY(arena, int64_t, (size_t)PAGE_JOBS * SORT_KEY_PARTS);
    out->priorities = ARENA_ARRAY(arena, int32_t, PAGE_JOBS);
    out->reasons = ARENA_ARRAY(arena, uint32_t, PAGE_JOBS);
    out->reason_texts = ARENA_ARRAY(arena, char *, PAGE_JOBS);

    for (; job && out->n_id_steps < PAGE_JOBS; job = core_job_after(broker->core, job)) {
        add_job(broker, &page, job);
        if (with_labels && !job->serial)
            add_labels(broker->store, &page, job);
    }
    out->next_id = job ? job->id : 0;
    out->labels = blob_of(page.labels.data, page.labels.len);
    session_charge_rows(request->session, out->n_id_steps / (with_labels ? 1 : JOBS_PER_ROW));
    reply(request, MESSAGE_OF(QUEUE_SNAPSHOT, queue_snapshot, out));
    buffer_free(&page.labels);
    arena_free(&page.array_arena);
}
