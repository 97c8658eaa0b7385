#include "tools/client/queue_snapshot.h"

#include <string.h>

static bool is_well_formed(const QueueSnapshot *page, bool has_labels)
{
    size_t count = page->n_id_steps, labelled = 0, labels = 0;

    if (page->n_stages != count || page->n_ordinal_steps != count || page->n_reasons != count ||
        page->n_priorities != count || page->n_sort_key_steps != QUEUE_SNAPSHOT_KEY_PARTS * count)
        return false;
    for (size_t i = 0; i < count; i++) {
        if (page->reasons[i] >= page->n_reason_texts)
            return false;
        labelled += has_labels && !page->stages[i];
    }
    for (size_t i = 0; i < page->labels.len; i++)
        labels += !page->labels.data[i];
    return labels == QUEUE_SNAPSHOT_LABELS * labelled &&
           page->n_figures == QUEUE_SNAPSHOT_FIGURES * labelled;
}

static char *take_label(char **rest)
{
    char *label = *rest;

    *rest += strlen(label) + 1;
    return label;
}

static void take_page(struct queue_snapshot_reader reader, const QueueSnapshot *page)
{
    const char **reasons = ARENA_ARRAY(reader.arena, const char *, page->n_reason_texts + 1);
    const uint64_t *figures = page->figures;
    char *labels = blob_text(reader.arena, page->labels);
    uint64_t id = 0, turn[QUEUE_SNAPSHOT_KEY_PARTS] = {0};
    uint32_t ordinal = 0;

    for (size_t i = 0; i < page->n_reason_texts; i++)
        reasons[i] = arena_strdup(reader.arena, page->reason_texts[i]);
    for (size_t i = 0; i < page->n_id_steps; i++) {
        id += page->id_steps[i];
        ordinal += (uint32_t)page->ordinal_steps[i];
        for (size_t j = 0; j < QUEUE_SNAPSHOT_KEY_PARTS; j++)
            turn[j] += (uint64_t)page->sort_key_steps[QUEUE_SNAPSHOT_KEY_PARTS * i + j];

        enum job_section section = page->stages[i] % 2 ? SECTION_RUNNING
                                   : ordinal           ? SECTION_WAITING
                                                       : SECTION_HELD;
        struct snapshot_job job = {{section, .id = id},
                                   page->stages[i],
                                   ordinal,
                                   page->priorities[i],
                                   reasons[page->reasons[i]]};

        if (section == SECTION_WAITING)
            memcpy(job.place.turn, turn, sizeof(turn));
        if (reader.wants_labels && !job.stage) {
            job.user = take_label(&labels);
            job.name = take_label(&labels);
            job.gpu_model = take_label(&labels);
            job.gpus = (uint32_t)figures[0];
            job.time_limit_s = (uint32_t)figures[1];
            job.array_id = figures[2];
            job.index = (uint32_t)figures[3];
            figures += QUEUE_SNAPSHOT_FIGURES;
        }
        reader.take(reader.context, &job);
    }
}

bool client_read_queue_snapshot(struct client *client, struct queue_snapshot_reader reader,
                                struct error *error)
{
    QueueSnapshotQuery query = QUEUE_SNAPSHOT_QUERY__INIT;
    const Message *request = MESSAGE_OF(READ_QUEUE_SNAPSHOT, read_queue_snapshot, &query);
    bool is_read;

    query.with_labels = reader.wants_labels;
    do {
        struct arena arena = {0};
        const Message *reply =
            client_ask(client, &arena, request, MESSAGE__BODY_QUEUE_SNAPSHOT, error);

        is_read =
            reply &&
            (is_well_formed(reply->queue_snapshot, reader.wants_labels) ||
             FAIL(error,
                  "the broker's list of jobs is not understood; upgrade the older of the two"));
        if (is_read && (query.from_id = reply->queue_snapshot->next_id))
            client_ask_ahead(client, request);
        if (is_read)
            take_page(reader, reply->queue_snapshot);
        arena_free(&arena);
    } while (is_read && query.from_id);
    return is_read;
}
