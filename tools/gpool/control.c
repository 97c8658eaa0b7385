/* gpool cancel, hold, release and wait: the commands that take a list of job ids, or --all. */
#include <inttypes.h>
#include <string.h>

#include "base/log.h"
#include "base/parse/units.h"
#include "tools/client/job_list.h"
#include "tools/gpool/commands.h"
#include "tools/print/json.h"
#include "tools/submit/arguments.h"
#include "tools/submit/await.h"

struct targets {
    JobRef *refs;
    size_t count;
    bool all, restored, as_json;
};

static struct targets parse_targets(struct context *context, const char *name, const char *summary,
                                    int argc, char **argv)
{
    static const struct flag flags[] = {
        {"all", 0, NULL, "all of your own jobs"},
        JSON_FLAG,
        {"restored", 0, NULL,
         "your jobs restored from a backup (for an operator, the whole site's)"}};
    bool is_release = strcmp(name, "release") == 0;
    const struct usage usage = {arena_printf(&context->arena, "gpool %s", name),
                                is_release ? "ID... | --all | --restored" : "ID... | --all",
                                arena_printf(&context->arena,
                                             "%s\nThe id of an array or batch means all of its "
                                             "jobs, and ID_INDEX means one of them.",
                                             summary),
                                arena_printf(&context->arena, "gpool %s 12 40_3", name),
                                flags,
                                ARRAY_LEN(flags) - !is_release};
    const char *values[ARRAY_LEN(flags)] = {0};
    struct operands ids = flags_parse(&usage, argc, argv, values, 0, INT32_MAX);
    struct targets targets = {ARENA_ARRAY(&context->arena, JobRef, (size_t)ids.count), 0,
                              values[0] != NULL, values[2] != NULL, values[1] != NULL};

    if (targets.all + targets.restored + (ids.count > 0) != 1)
        usage_error(&usage, "give job ids, or --all%s", is_release ? ", or --restored" : "");
    for (int i = 0; i < ids.count; i++)
        targets.refs[targets.count++] = job_ref_parse(&usage, ids.words[i]);
    return targets;
}

static bool action_applies(Action action, const JobInfo *job)
{
    if (action == ACTION__ACTION_RELEASE)
        return job->record->held || job->is_restored;
    return action == ACTION__ACTION_CANCEL ||
           (job->record->state == JOB_STATE__PENDING && !job->record->held);
}

static int by_id(const void *a, const void *b)
{
    return COMPARE(((const JobRef *)a)->id, ((const JobRef *)b)->id);
}

static bool find_own_jobs(struct context *context, Action action, struct targets *targets)
{
    struct client *client = context_client(context);
    struct job_listing listing = {0};
    JobQuery query = JOB_QUERY__INIT;

    if (!client)
        return false;
    query.user = client_own_name(client, &context->arena);

    bool listed = client_list_jobs(client, &context->arena, query, &listing, &context->error);

    targets->refs = ARENA_ARRAY(&context->arena, JobRef, listing.jobs.len);
    VEC_EACH (job, listing.jobs) {
        if (!action_applies(action, *job))
            continue;
        job_ref__init(&targets->refs[targets->count]);
        targets->refs[targets->count++].id = (*job)->group_id ? (*job)->group_id : (*job)->id;
    }
    VEC_FREE(listing.jobs);
    qsort(targets->refs, targets->count, sizeof(JobRef), by_id);
    return listed;
}

static int control(struct context *context, Action action, struct targets targets)
{
    /*
     * Go newest first, so that cancelling a running job does not start one that is about to be
     * cancelled.
     */
    bool backwards = targets.all && action != ACTION__ACTION_RELEASE;
    Control request = CONTROL__INIT;
    uint64_t changed = 0;
    int status = EXIT_SUCCESS;

    if (targets.all && !find_own_jobs(context, action, &targets))
        return context_fail(context);
    request.action = action;
    for (size_t i = 0; i < targets.count; i++) {
        JobRef *ref = &targets.refs[backwards ? targets.count - 1 - i : i];

        if (targets.all && request.job && request.job->id == ref->id)
            continue;
        request.job = ref;

        const Message *reply =
            context_ask(context, MESSAGE_OF(CONTROL, control, &request), MESSAGE__BODY_DONE);

        if (!reply)
            status = context_fail(context);
        else if (*reply->done->warning && (!targets.all || reply->done->count))
            log_line("%s", reply->done->warning);
        changed += reply ? reply->done->count : 0;
        if (context->client.connection.state != CONNECTION_UP)
            break;
    }
    if (targets.as_json)
        json_print(json_pack("{sI}", "jobs", (json_int_t)changed));
    return status;
}

int command_cancel(struct context *context, int argc, char **argv)
{
    return control(
        context, ACTION__ACTION_CANCEL,
        parse_targets(context, "cancel",
                      "Cancel jobs. A running job gets SIGTERM, and SIGKILL 10 seconds later.",
                      argc, argv));
}

int command_hold(struct context *context, int argc, char **argv)
{
    return control(context, ACTION__ACTION_HOLD,
                   parse_targets(context, "hold",
                                 "Keep waiting jobs from starting, until 'gpool release'.", argc,
                                 argv));
}

static int release_restored(struct context *context, bool as_json)
{
    const Message *reply =
        context_ask(context, EMPTY_MESSAGE(RELEASE_RESTORED, release_restored), MESSAGE__BODY_DONE);

    if (!reply)
        return context_fail(context);
    if (as_json)
        json_print(json_pack("{sI}", "jobs", (json_int_t)reply->done->count));
    else
        log_line("released %" PRIu64 " job%s from a backup", reply->done->count,
                 plural(reply->done->count));
    return EXIT_SUCCESS;
}

int command_release(struct context *context, int argc, char **argv)
{
    struct targets targets = parse_targets(
        context, "release",
        "Let held jobs start. Jobs restored from a backup of the broker wait for this too.\n"
        "With --restored, jobs that were already held when the backup was made stay held.",
        argc, argv);

    return targets.restored ? release_restored(context, targets.as_json)
                            : control(context, ACTION__ACTION_RELEASE, targets);
}

static void report_failures(const Waited *waited, json_t *named)
{
    uint64_t unnamed = waited->failure_count - waited->n_failures;

    for (size_t i = 0; i < waited->n_failures; i++) {
        const JobInfo *job = waited->failures[i];

        if (!job_info_is_whole(job))
            continue;
        await_log_failure(job);
        json_array_append_new(named, json_of_job(job));
    }
    if (unnamed)
        log_line("%" PRIu64 " more job%s did not complete; see 'gpool queue --all'", unnamed,
                 plural(unnamed));
}

int command_wait(struct context *context, int argc, char **argv)
{
    struct targets targets = parse_targets(
        context, "wait",
        "Wait until jobs have ended. The exit status is 0 only if all of them completed.\n"
        "A job whose dependency can never be met counts as failed. With --all, so does a job\n"
        "that failed earlier, unless a 'gpool wait' has already reported it.",
        argc, argv);
    json_t *named = json_array();
    uint64_t failures = 0;
    bool answered = true;

    for (size_t i = 0; answered && i < MAX(targets.count, 1); i++) {
        const Waited *waited = await_jobs(context, targets.all ? NULL : &targets.refs[i]);

        answered = waited != NULL;
        if (waited && waited->failure_count) {
            failures += waited->failure_count;
            report_failures(waited, named);
            context_mark_seen(context, waited->span);
        }
    }
    if (answered && targets.as_json)
        json_print(json_pack("{sIsO}", "failure_count", (json_int_t)failures, "failures", named));
    json_decref(named);
    if (!answered)
        return context_fail(context);
    return failures ? EXIT_FAILURE : EXIT_SUCCESS;
}
