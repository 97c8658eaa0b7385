/* scancel cancels jobs, or sends them a signal. */
#include <signal.h>
#include <string.h>

#include "base/log.h"
#include "tools/jobspec/slurm_forms.h"
#include "tools/slurm/selection.h"

enum {
    SIGNAL,
    BATCH,
    FULL,
    USER,
    ME,
    STATE,
    PARTITION,
    NAME,
    ACCOUNT,
    QOS,
    NODES,
    QUIET,
    VERBOSE,
    CLUSTERS,
    FLAG_COUNT
};

static const struct flag flags[FLAG_COUNT] = {
    [SIGNAL] = {"signal", 's', "NAME", "do not cancel, but send this signal to the job's steps"},
    [BATCH] = {"batch", 'b', NULL, "send the signal to the script's shell instead"},
    [FULL] = {"full", 'f', NULL, "send the signal to all of the job's processes"},
    [USER] = {"user", 'u', "NAME", "only this user's jobs"},
    [ME] = {"me", 0, NULL, "only your jobs"},
    [STATE] = {"state", 't', "STATE", "only in this state: PENDING or RUNNING", true},
    [PARTITION] = {"partition", 'p', "NAME", "only in this partition"},
    [NAME] = {"name", 'n', "NAME", "only jobs with this name", .alias = "jobname"},
    [ACCOUNT] = {"account", 'A', "NAME", "only charged to this account"},
    [QOS] = {"qos", 'q', "NAME", "only with this QoS"},
    [NODES] = {"nodelist", 'w', "NODES", "only on these nodes"},
    [QUIET] = {"quiet", 'Q'},
    [VERBOSE] = {"verbose", 'v', NULL, "say which jobs were left as they were"},
    /* There is one queue, so this changes nothing. */
    [CLUSTERS] = {"clusters", 'M', "NAMES"},
};

static const struct usage usage = {
    "scancel",
    "[OPTIONS] [ID...]",
    "Cancel jobs, or send them a signal. An array's id means all of its tasks.\n"
    "Without ids or -u it acts only on your own jobs, even if you are an operator.",
    "scancel 12 40_3",
    flags,
    FLAG_COUNT,
    .wrong_status = EXIT_FAILURE};

static Control control_of(const char **values)
{
    Control control = CONTROL__INIT;
    struct error error;

    if (values[SIGNAL] && !signal_name_parse(values[SIGNAL], &control.signal, &error))
        usage_bad_value(&usage, SIGNAL, &error);
    control.action =
        control.signal && control.signal != SIGKILL ? ACTION__ACTION_SIGNAL : ACTION__ACTION_CANCEL;
    control.scope = values[FULL]    ? SIGNAL_SCOPE__SIGNAL_SCOPE_ALL
                    : values[BATCH] ? SIGNAL_SCOPE__SIGNAL_SCOPE_FIRST
                                    : SIGNAL_SCOPE__SIGNAL_SCOPE_STEPS;
    return control;
}

static const char *join_ids(struct arena *arena, struct operands ids)
{
    struct buffer list = {0};

    for (int i = 0; i < ids.count; i++) {
        if (strchr(ids.words[i], '.'))
            usage_error(&usage, "'%s' names a step, which is not supported; give the job's id",
                        ids.words[i]);
        buffer_printf(&list, "%s ", ids.words[i]);
    }

    const char *text = buffer_text(&list),
               *kept = text[strspn(text, " ,")] ? arena_strdup(arena, text) : NULL;

    buffer_free(&list);
    return kept;
}

static int newest_first(const void *a, const void *b)
{
    return COMPARE(((const struct job_row *)b)->job->id, ((const struct job_row *)a)->job->id);
}

/* If the first rows make up a whole array or batch, returns how many they are; otherwise 0. */
static size_t whole_group(const struct job_row *rows, size_t count, bool takes_arrays_whole)
{
    const JobInfo *last = rows->job;
    size_t size = 0;

    while (last->group_id && size < MIN(count, last->group_size) &&
           rows[size].job->group_id == last->group_id)
        size++;
    return size == last->group_size || (takes_arrays_whole && last->in_array) ? size : 0;
}

/*
 * Goes from the newest job to the oldest, so that cancelling a running job does not start one that
 * is about to be cancelled.
 */
static int control_rows(struct context *context, Control control, struct job_rows rows,
                        bool takes_arrays_whole, bool is_verbose)
{
    int status = EXIT_SUCCESS;
    size_t whole = 0;

    qsort(rows.items, rows.count, sizeof(struct job_row), newest_first);
    for (size_t i = 0; i < rows.count && context->client.connection.state == CONNECTION_UP;
         i += MAX(whole, 1)) {
        const JobInfo *job = rows.items[i].job;
        bool starts_group = !i || rows.items[i - 1].job->group_id != job->group_id;
        JobRef ref = JOB_REF__INIT;

        whole = starts_group ? whole_group(rows.items + i, rows.count - i, takes_arrays_whole) : 0;
        if (!whole && job_state_is_final(job->record->state) && !is_verbose)
            continue;
        ref.id = job->group_id ? job->group_id : job->id;
        ref.has_index = job->group_id && !whole;
        ref.index = job->index;
        control.job = &ref;

        const Message *reply =
            context_ask(context, MESSAGE_OF(CONTROL, control, &control), MESSAGE__BODY_DONE);

        if (!reply)
            status = context_fail(context);
        else if (*reply->done->warning && (reply->done->count || is_verbose))
            log_line("%s", reply->done->warning);
    }
    return status;
}

int scancel_main(struct context *context, int argc, char **argv)
{
    const char *values[FLAG_COUNT] = {0};
    const char *ids =
        join_ids(&context->arena, flags_parse(&usage, argc, argv, values, 0, INT32_MAX));
    Control control = control_of(values);
    struct selection selection = {ids,          values[USER],    values[STATE], values[PARTITION],
                                  values[NAME], values[ACCOUNT], values[QOS],   values[NODES]};
    bool has_filter = false;
    struct job_rows rows;

    for (int flag = USER; flag <= NODES; flag++)
        has_filter |= values[flag] != NULL;
    if (!ids && !has_filter)
        usage_error(&usage, "name the jobs, by their ids or with --me");
    if (!context_client(context))
        return context_fail(context);
    if (values[ME] || (!ids && !values[USER]))
        selection.users = client_own_name(&context->client, &context->arena);
    if (!ids && !selection.states)
        selection.states = "PD,R";
    if (!selection_find(context, &usage, &selection, &rows))
        return context_fail(context);
    return control_rows(context, control, rows,
                        !ids && !values[STATE] && !values[PARTITION] && !values[NODES],
                        values[VERBOSE]);
}
