/* gpool serve: submits the replicas of a service as an array, or cancels them. */
#include <string.h>

#include "base/log.h"
#include "base/parse/units.h"
#include "base/text.h"
#include "tools/gpool/commands.h"
#include "tools/submit/submit.h"

enum {
    OPTION_REPLICAS = JOB_OPTION_COUNT,
    OPTION_IDS,
    OPTION_NATIVE,
    OPTION_STOP,
    OPTION_COUNT
};

static const enum job_option unsupported[] = {OPTION_NAME,  OPTION_ARRAY, OPTION_PTY,
                                              OPTION_BATCH, OPTION_WRAP,  OPTION_REQUEUE};
static struct flag flags[OPTION_COUNT] = {
    [OPTION_REPLICAS] = {"replicas", 0, "N",
                         "how many copies of COMMAND to run, each as a job (default: 1)"},
    [OPTION_IDS] = {"ids", 0, NULL, "COMMAND takes many tasks at once, as lines of ID<tab>TEXT"},
    [OPTION_NATIVE] = {"native", 0, NULL, "COMMAND takes its tasks through libgpool"},
    [OPTION_STOP] = {"stop", 0, NULL, "cancel all of the service's replicas"},
};

static const struct usage usage = {
    .command = "gpool serve",
    .synopsis = "NAME [OPTIONS] -- COMMAND [ARGS...] | NAME --stop",
    .summary = "Keep copies of COMMAND (replicas) running, to answer the tasks that 'gpool map "
               "NAME' sends.\n"
               "COMMAND reads one task as a line, and prints one line as its result before it "
               "reads again.\n"
               "With --ids it may answer in any order, and print other lines too.\n"
               "Each replica is a job with the options below, and is started again if it dies.",
    .example = "gpool serve score --replicas 4 -G 1 -- python score.py",
    .flags = flags,
    .flag_count = OPTION_COUNT,
    .stop_at_operand = true,
};

/* Returns the service's unfinished replicas, or NULL on failure. */
static const JobList *find_replicas(struct context *context, const char *service)
{
    Name name = NAME__INIT;

    name.name = (char *)service;

    const Message *reply =
        context_ask(context, MESSAGE_OF(FIND_SERVICE, find_service, &name), MESSAGE__BODY_JOBS);
    JobList *list = reply ? reply->jobs : NULL;

    if (list && list->n_jobs &&
        (!job_info_is_whole(*list->jobs) || job_state_is_final((*list->jobs)->record->state)))
        list->n_jobs = 0;
    return list;
}

static int stop(struct context *context, const char *service)
{
    const JobList *replicas = find_replicas(context, service);

    if (replicas && !replicas->n_jobs)
        error_set(&context->error, "you have no replica of %s; see 'gpool queue'", service);
    if (!replicas || !replicas->n_jobs)
        return context_fail(context);
    for (size_t i = 0; i < replicas->n_jobs; i++) {
        Control control = CONTROL__INIT;
        JobRef ref = JOB_REF__INIT;

        ref.id = replicas->jobs[i]->group_id;
        control.action = ACTION__ACTION_CANCEL;
        control.job = &ref;
        if ((!i || ref.id != replicas->jobs[i - 1]->group_id) &&
            !context_ask(context, MESSAGE_OF(CONTROL, control, &control), MESSAGE__BODY_DONE))
            return context_fail(context);
    }
    return EXIT_SUCCESS;
}

static bool check_existing_replicas(struct context *context, const char *service, uint32_t count)
{
    const JobList *others = find_replicas(context, service);
    size_t staying = 0;

    for (size_t i = 0; others && i < others->n_jobs; i++) {
        const JobRecord *record = others->jobs[i]->record;

        staying += !(record && record->state == JOB_STATE__RUNNING && *record->reason);
    }
    if (others && others->n_jobs + count > MOST_REPLICAS)
        return FAIL(&context->error, "%s has %zu replicas already, and the limit is %d", service,
                    others->n_jobs, MOST_REPLICAS);
    if (staying)
        log_line("%s has %zu replica%s already, and the new ones will join them; to "
                 "replace them, run 'gpool serve %s --stop' first",
                 service, staying, plural(staying), service);
    return others != NULL;
}

/* Options may stand on either side of the name. */
static struct operands parse(int argc, char **argv, const char **values, const char **service)
{
    memcpy(flags, job_flags, sizeof(job_flags));
    flags[OPTION_NO_REQUEUE].help = "do not restart a replica that dies";
    for (size_t i = 0; i < ARRAY_LEN(unsupported); i++)
        flags[unsupported[i]].help = NULL;

    struct operands rest = flags_parse(&usage, argc, argv, values, 1, INT32_MAX);

    *service = rest.words[0];
    if (rest.after_dashes)
        usage_error(&usage, "the service's name is missing before --");
    if (!text_is_name(*service))
        usage_error(&usage, "'%s' cannot be a service's name; " NAME_RULE, *service);
    rest = flags_parse(&usage, rest.count, rest.words, values, 0, INT32_MAX);
    for (size_t i = 0; i < ARRAY_LEN(unsupported); i++)
        if (values[unsupported[i]] && unsupported[i] != OPTION_REQUEUE)
            usage_error(&usage, "--%s is not for replicas", flags[unsupported[i]].name);
    if (!rest.count == !values[OPTION_STOP])
        usage_error(&usage, "give either a command after --, or --stop");
    if (values[OPTION_IDS] && values[OPTION_NATIVE])
        usage_error(&usage, "--ids is for programs that read lines, so leave out --native");
    return rest;
}

static bool complete_spec(struct context *context, struct draft *draft, JobSpec *spec,
                          const char **values)
{
    (void)draft;
    spec->replica_mode = values[OPTION_NATIVE] ? REPLICA_MODE__REPLICA_MODE_NATIVE
                         : values[OPTION_IDS]  ? REPLICA_MODE__REPLICA_MODE_LINES_WITH_IDS
                                               : REPLICA_MODE__REPLICA_MODE_LINES;
    spec->max_attempts = values[OPTION_NO_REQUEUE] ? 1 : MOST_ATTEMPTS;
    if (!spec_validate(spec, &context->error))
        usage_error(&usage, "%s", context->error.text);
    return values[OPTION_DRY_RUN] ||
           check_existing_replicas(context, spec->name, spec_task_count(spec));
}

int command_serve(struct context *context, int argc, char **argv)
{
    const char *values[OPTION_COUNT] = {0}, *service;
    struct operands job = parse(argc, argv, values, &service);
    uint32_t count = 1;

    if (values[OPTION_STOP])
        return stop(context, service);
    if (values[OPTION_REPLICAS] &&
        !parse_count(values[OPTION_REPLICAS], 1, MOST_REPLICAS, &count, &context->error))
        usage_bad_value(&usage, OPTION_REPLICAS, &context->error);
    values[OPTION_NAME] = service;
    values[OPTION_ARRAY] = arena_printf(&context->arena, "0-%u", count - 1);
    return submit_job(context, &(struct submitter){&usage, complete_spec}, values, job);
}
