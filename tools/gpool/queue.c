/* gpool queue: lists jobs as a table or as JSON. */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "proto/model/job_spec.h"
#include "tools/client/queue_rows.h"
#include "tools/gpool/commands.h"
#include "tools/gpool/job_texts.h"
#include "tools/print/json.h"
#include "tools/print/table.h"

enum {
    NAME_SHOWN_BYTES = 40,
    KEPT_TEXTS = 251
};

/* Many rows share one Resources, so the texts for each are made once and cached. */
struct request_texts {
    const Resources *request;
    const char *gpus;
    struct short_text limit;
};

static const struct request_texts *
texts_of(struct table *table, struct request_texts kept[KEPT_TEXTS], const struct queue_row *job)
{
    struct request_texts *texts = &kept[(uintptr_t)job->request % KEPT_TEXTS];

    if (texts->request != job->request) {
        JobInfo fresh = {.resources = job->request, .record = &(JobRecord)JOB_RECORD__INIT};
        const JobInfo *info = job->full ? job->full : &fresh;

        *texts = (struct request_texts){job->request, job_gpus_text(&table->arena, info),
                                        job_limit_text(info, "-")};
    }
    return texts;
}

static void name_cell(struct table *table, const char *name)
{
    size_t len = strnlen(name, NAME_SHOWN_BYTES);

    while (len && ((unsigned char)name[len] & 0xc0) == 0x80)
        len--;
    if (name[len])
        table_cell(table, "%.*s...", (int)len, name);
    else
        table_text(table, name);
}

static JobState state_of(const struct queue_row *job)
{
    return job->full ? job->full->record->state : JOB_STATE__PENDING;
}

/*
 * Consecutive waiting tasks of one array share a row. Returns whether `next` joins that of `job`.
 */
static bool continues(const struct queue_row *job, const struct queue_row *next)
{
    return job->array_id && next->array_id == job->array_id &&
           next->place.id == job->place.id + 1 && state_of(job) == JOB_STATE__PENDING &&
           state_of(next) == JOB_STATE__PENDING && strcmp(job->reason, next->reason) == 0;
}

static void add_row(struct table *table, const struct queue_row *job, const struct queue_row *last,
                    const struct request_texts *texts, int64_t now_us)
{
    const JobInfo *full = job->full;

    if (last != job)
        table_cell(table, "%" PRIu64 "-%" PRIu64, job->place.id, last->place.id);
    else
        table_number(table, job->place.id);
    table_text(table, job->user);
    if (last != job)
        name_cell(table,
                  arena_printf(&table->arena, "%s[%u..%u]", job->name, job->index, last->index));
    else
        name_cell(table, job->array_id
                             ? arena_printf(&table->arena, "%s[%u]", job->name, job->index)
                             : job->name);
    table_text(table, job_state_name(state_of(job)));
    if (job->ordinal && last != job)
        table_cell(table, "%u-%u", job->ordinal, last->ordinal);
    else if (job->ordinal)
        table_number(table, job->ordinal);
    else
        table_text(table, "-");
    table_text(table, texts->gpus);
    table_text(table, full ? job_elapsed_text(full->record, now_us).text : "-");
    table_text(table, texts->limit.text);
    table_text(table, full && *full->node ? full->node : "-");
    table_text(table, full && full->unreachable
                          ? arena_printf(&table->arena, "unreachable%s%s", *job->reason ? "; " : "",
                                         job->reason)
                          : job->reason);
}

static bool print_table(struct context *context, const JobQuery *query)
{
    struct request_texts kept[KEPT_TEXTS] = {0};
    struct queue_rows listing = {0};
    struct table table;
    bool is_listed =
        client_list_queue_rows(&context->client, &context->arena, query, &listing, &context->error);
    const struct queue_row *jobs = listing.jobs.items;

    if (is_listed) {
        table_start(&table, ">ID USER NAME STATE >ORDINAL GPUS >TIME >LIMIT NODE REASON");
        for (size_t first = 0, last; first < listing.jobs.len; first = last + 1) {
            for (last = first;
                 last + 1 < listing.jobs.len && continues(&jobs[last], &jobs[last + 1]);)
                last++;
            add_row(&table, &jobs[first], &jobs[last], texts_of(&table, kept, &jobs[first]),
                    listing.now_us);
        }
        table_print(&table);
    }
    VEC_FREE(listing.jobs);
    return is_listed;
}

static bool print_json(struct context *context, JobQuery query)
{
    struct job_listing listing = {0};
    bool is_listed =
        client_list_jobs(&context->client, &context->arena, query, &listing, &context->error);

    if (is_listed) {
        for (size_t i = 0; i < listing.jobs.len; i++)
            json_print_item(i, json_of_job(listing.jobs.items[i]));
        json_end_list(listing.jobs.len);
    }
    VEC_FREE(listing.jobs);
    return is_listed;
}

int command_queue(struct context *context, int argc, char **argv)
{
    enum {
        ALL,
        USER,
        JSON,
        FLAG_COUNT
    };
    static const struct flag flags[FLAG_COUNT] = {
        [ALL] = {"all", 'a', NULL, "the finished jobs too"},
        [USER] = {"user", 'u', "NAME", "only this user's jobs"},
        [JSON] = JSON_FLAG,
    };
    static const struct usage usage = {
        "gpool queue",
        "[--all] [--user NAME] [--json]",
        "List the running jobs, then the waiting ones in queue order. A job's ordinal is its\n"
        "place among its user's jobs, and by default the lowest goes first. 'gpool why ID'\n"
        "says in full why a job waits.",
        "gpool queue --user alice",
        flags,
        FLAG_COUNT};
    const char *values[FLAG_COUNT] = {0};
    JobQuery query = JOB_QUERY__INIT;

    flags_parse(&usage, argc, argv, values, 0, 0);
    query.finished_too = values[ALL] != NULL;
    query.user = (char *)values[USER];

    bool is_listed =
        context_client(context) &&
        (values[JSON] ? print_json(context, query)
                      : print_table(context, values[ALL] || values[USER] ? &query : NULL));

    return is_listed ? EXIT_SUCCESS : context_fail(context);
}
