/* scontrol holds, releases and requeues jobs. Its `show` is in scontrol_show.c. */
#include <signal.h>
#include <stdio.h>
#include <string.h>

#include "base/lists.h"
#include "base/log.h"
#include "tools/slurm/scontrol_show.h"
#include "tools/slurm/selection.h"

enum {
    ONE_LINE,
    DETAILS,
    ALL,
    QUIET,
    FLAG_COUNT
};

static const struct flag flags[FLAG_COUNT] = {
    [ONE_LINE] = {"oneliner", 'o', NULL, "print each record on one line"},
    [DETAILS] = {"details", 'd'},
    [ALL] = {"all", 'a'},
    [QUIET] = {"quiet", 'Q'},
};

static const struct usage usage = {
    "scontrol",
    "[OPTIONS] COMMAND",
    "Show or change jobs, as Slurm's scontrol does. COMMAND is show job|node|partition [NAME],\n"
    "show hostnames [LIST], show config, hold ID, release ID, requeue ID or ping.\n"
    "requeue stops a running job and queues it again; a job may do that to itself.",
    "scontrol requeue $SLURM_JOB_ID",
    flags,
    FLAG_COUNT,
    .wrong_status = EXIT_FAILURE};

static int hold_or_release(struct context *context, const char *ids, Action action)
{
    Control control = CONTROL__INIT;
    size_t count;
    JobRef *refs = selection_parse_ids(&context->arena, &usage, ids, &count);
    int status = EXIT_SUCCESS;

    control.action = action;
    for (control.job = refs; control.job < refs + count; control.job++)
        if (!context_ask(context, MESSAGE_OF(CONTROL, control, &control), MESSAGE__BODY_DONE))
            status = context_fail(context);
    return status;
}

static int requeue(struct context *context, const char *ids)
{
    const char *own = getenv("GPOOL_JOB_ID");
    /* An array's first task has the array's id, but when it gives that id it means only itself. */
    bool is_own = own && strcmp(own, ids) == 0;
    int status = EXIT_SUCCESS;
    struct job_rows rows;

    /* A job that requeues itself gets SIGTERM, and scontrol must survive that to report success. */
    if (own)
        signal(SIGTERM, SIG_IGN);
    if (!selection_find(context, &usage, &(struct selection){ids}, &rows))
        return context_fail(context);
    if (!rows.count)
        log_line("Invalid job id specified for job %s", ids);
    for (size_t i = 0; i < rows.count; i++) {
        const JobInfo *job = rows.items[i].job;

        if (is_own ? job->id != strtoull(own, NULL, 10)
                   : rows.count > 1 && job_state_is_final(job->record->state))
            continue;
        if (!client_requeue(&context->client, &context->arena, job->id, &context->error))
            status = context_fail(context);
    }
    return rows.count ? status : EXIT_FAILURE;
}

static int ping(struct context *context)
{
    if (!context_open_client(context) || !client_connect(&context->client, &context->error))
        return context_fail(context);
    print_text_line(arena_printf(&context->arena, "Slurmctld(primary) at %s is UP",
                                 context->client.public_address));
    return EXIT_SUCCESS;
}

/*
 * Joins words into a list, or returns NULL if there are none. Of a word like JobId=12, only the
 * value is kept.
 */
static const char *join(struct arena *arena, char **words, int count)
{
    const char *list = NULL;

    for (int i = 0; i < count; i++) {
        const char *name = strchr(words[i], '=') ? strchr(words[i], '=') + 1 : words[i];

        list = list ? arena_printf(arena, "%s,%s", list, name) : name;
    }
    return list;
}

int scontrol_main(struct context *context, int argc, char **argv)
{
    const char *values[FLAG_COUNT] = {0};
    struct operands line = flags_parse(&usage, argc, argv, values, 1, INT32_MAX);
    const char *verb = line.words[0];

    if (list_has("show", verb) && line.count > 1) {
        char *name = line.words[1];
        const char *subject = strsep(&name, "=");

        return scontrol_show(context, &usage, subject,
                             name ? name : join(&context->arena, line.words + 2, line.count - 2),
                             values[ONE_LINE]);
    }
    if (list_has("ping", verb))
        return ping(context);
    if (!list_has("show hold uhold release requeue", verb))
        usage_error(&usage, "'%s' is not supported", verb);

    const char *ids = join(&context->arena, line.words + 1, line.count - 1);

    if (!ids || !*ids)
        usage_error(&usage, "say what to %s", verb);
    if (list_has("requeue", verb))
        return requeue(context, ids);
    return hold_or_release(
        context, ids, list_has("release", verb) ? ACTION__ACTION_RELEASE : ACTION__ACTION_HOLD);
}
