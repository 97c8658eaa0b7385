/* gpool queue. */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "proto/job_spec.h"
#include "tools/client/brief.h"
#include "tools/gpool/command.h"
#include "tools/gpool/job_texts.h"
#include "tools/gpool/json.h"
#include "tools/gpool/table.h"

enum {
    NAME_SHOWN_BYTES = 40,
    KEPT_TEXTS = 251
};

/* The waiting jobs of a brief listing share their requests, so each is put into words once. */
struct request_texts {
    const Resources *request;
    const char *gpus;
    struct short_text limit;
};

static const struct request_texts *
texts_of(struct table *table, struct request_texts kept[KEPT_TEXTS], const JobInfo *job)
{
    struct request_texts *texts = &kept[(uintptr_t)job->resources % KEPT_TEXTS];

    if (texts->request != job->resources)
        *texts = (struct request_texts){job->resources, job_gpus_text(&table->arena, job),
                                        job_limit_text(job, "-")};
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

/* Waiting tasks of one array that follow each other share a row. */
static bool continues(const JobInfo *job, const JobInfo *next)
{
    return job->in_array && next->group_id == job->group_id && next->id == job->id + 1 &&
           job->record->state == JOB_STATE__PENDING && next->record->state == JOB_STATE__PENDING &&
           strcmp(job->record->reason, next->record->reason) == 0;
}

static void add_row(struct table *table, const JobInfo *job, const JobInfo *last,
                    const struct request_texts *texts, int64_t now_us)
{
    const char *reason = *job->record->reason ? job->record->reason : job->warning;

    if (last != job)
        table_cell(table, "%" PRIu64 "-%" PRIu64, job->id, last->id);
    else
        table_number(table, job->id);
    table_text(table, job->user);
    if (last != job)
        name_cell(table,
                  arena_printf(&table->arena, "%s[%u..%u]", job->name, job->index, last->index));
    else
        name_cell(table, job->in_array
                             ? arena_printf(&table->arena, "%s[%u]", job->name, job->index)
                             : job->name);
    table_text(table, job_state_name(job->record->state));
    if (job->ordinal && last != job)
        table_cell(table, "%u-%u", job->ordinal, last->ordinal);
    else if (job->ordinal)
        table_number(table, job->ordinal);
    else
        table_cell(table, "-");
    table_text(table, texts->gpus);
    table_text(table, job_elapsed_text(job->record, now_us).text);
    table_text(table, texts->limit.text);
    table_text(table, *job->node ? job->node : "-");
    table_text(table, !job->unreachable ? reason
                                        : arena_printf(&table->arena, "unreachable%s%s",
                                                       *reason ? "; " : "", reason));
}

static void print_table(const struct job_listing *listing)
{
    JobInfo *const *jobs = listing->jobs.items;
    struct request_texts kept[KEPT_TEXTS] = {0};
    struct table table;

    table_start(&table, ">ID USER NAME STATE >ORDINAL GPUS >TIME >LIMIT NODE REASON");
    for (size_t first = 0, last; first < listing->jobs.len; first = last + 1) {
        for (last = first; last + 1 < listing->jobs.len && continues(jobs[last], jobs[last + 1]);)
            last++;
        add_row(&table, jobs[first], jobs[last], texts_of(&table, kept, jobs[first]),
                listing->now_us);
    }
    table_print(&table);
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
        "explains a reason in full.",
        "gpool queue --user alice",
        flags,
        FLAG_COUNT};
    const char *values[FLAG_COUNT] = {0};
    struct job_listing listing = {0};
    JobQuery query = JOB_QUERY__INIT;

    flags_parse(&usage, argc, argv, values, 0, 0);
    query.finished_too = values[ALL] != NULL;
    query.user = (char *)values[USER];

    struct client *client = context_client(context);
    bool listed =
        client && (values[ALL] || values[USER] || values[JSON]
                       ? client_list_jobs(client, &context->arena, query, &listing, &context->error)
                       : client_list_briefly(client, &context->arena, &listing, &context->error));

    if (listed && values[JSON]) {
        for (size_t i = 0; i < listing.jobs.len; i++)
            json_print_item(i, json_of_job(listing.jobs.items[i]));
        json_end_list(listing.jobs.len);
    } else if (listed) {
        print_table(&listing);
    }
    VEC_FREE(listing.jobs);
    return listed ? EXIT_SUCCESS : context_fail(context);
}
