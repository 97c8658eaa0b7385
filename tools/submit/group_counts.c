#include "tools/submit/group_counts.h"

#include <inttypes.h>

#include "base/log.h"

static void count_job(const JobInfo *job, struct group_counts *counts)
{
    JobState state = job->record->state;

    if ((unsigned)state < GROUP_STATE_COUNT)
        counts->by_state[state]++;
    if (!job_state_is_final(state) || state == JOB_STATE__COMPLETED)
        return;
    if (counts->unsuccessful < GROUP_MOST_NAMED)
        counts->unsuccessful_indices[counts->unsuccessful] = job->index;
    counts->unsuccessful++;
}

bool group_counts_fetch(struct context *context, const JobRef *ref, const JobInfo *job,
                        struct group_counts *counts)
{
    JobQuery query = JOB_QUERY__INIT;
    bool is_listed = true;

    *counts = (struct group_counts){0};
    if (ref->has_index || ref->id != job->group_id)
        return true;
    counts->id = query.from_id = job->group_id;
    query.last_id = job->group_id + job->group_size - 1;
    query.finished_too = true;
    while (query.from_id) {
        struct arena page = {0};
        const Message *reply =
            client_ask(&context->client, &page, MESSAGE_OF(LIST_JOBS, list_jobs, &query),
                       MESSAGE__BODY_JOBS, &context->error);

        for (size_t i = 0; reply && i < reply->jobs->n_jobs; i++)
            if (job_info_is_whole(reply->jobs->jobs[i]))
                count_job(reply->jobs->jobs[i], counts);
        is_listed = reply != NULL;
        query.from_id = reply ? reply->jobs->next_id : 0;
        arena_free(&page);
    }
    return is_listed;
}

const char *group_counts_text(struct arena *arena, const struct group_counts *counts)
{
    const char *text = "";

    for (int state = 0; state < GROUP_STATE_COUNT; state++)
        if (counts->by_state[state])
            text = arena_printf(arena, "%s%s%u %s", text, *text ? ", " : "",
                                counts->by_state[state], job_state_name(state));
    return text;
}

const char *group_counts_unsuccessful(struct arena *arena, const struct group_counts *counts)
{
    const char *text = "";

    for (uint32_t i = 0; i < MIN(counts->unsuccessful, GROUP_MOST_NAMED); i++)
        text = arena_printf(arena, "%s%s%" PRIu64 "_%u", text, i ? " " : "", counts->id,
                            counts->unsuccessful_indices[i]);
    return counts->unsuccessful > GROUP_MOST_NAMED
               ? arena_printf(arena, "%s and %u more", text,
                              counts->unsuccessful - GROUP_MOST_NAMED)
               : text;
}

json_t *group_counts_json(const struct group_counts *counts)
{
    json_t *out = counts->id ? json_object() : json_null();

    for (int state = 0; state < GROUP_STATE_COUNT; state++)
        if (counts->by_state[state])
            json_set(out, job_state_name(state), json_integer(counts->by_state[state]));
    return out;
}

/* Returns NULL unless `ref` means a group of several jobs, and they could be counted. */
static const char *summary_of(struct context *context, const JobRef *ref, const JobInfo *job)
{
    struct arena *arena = &context->arena;
    struct group_counts counts;

    if (job->group_size < 2 || !group_counts_fetch(context, ref, job, &counts) || !counts.id)
        return NULL;
    return arena_printf(
        arena, "%s %" PRIu64 " has %u jobs: %s%s%s", job->in_array ? "array" : "batch", counts.id,
        job->group_size, group_counts_text(arena, &counts),
        counts.unsuccessful ? "; not completed: " : "", group_counts_unsuccessful(arena, &counts));
}

void group_counts_print(struct context *context, const JobRef *ref, const JobInfo *job)
{
    const char *summary = summary_of(context, ref, job);

    if (summary)
        printf("The whole %s.\n", summary);
}

void group_counts_mention_log(struct context *context, JobRef *ref, const JobInfo *job)
{
    const char *summary = summary_of(context, ref, job);

    if (summary)
        log_line("this is the log of %" PRIu64 "_%u only; %s", job->group_id, job->index, summary);
}
