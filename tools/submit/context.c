#include "tools/submit/context.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/parse/units.h"
#include "base/text.h"
#include "proto/model/job_spec.h"

struct client *context_client(struct context *context)
{
    if (!context->client_is_open) {
        context->client_is_open = client_open(&context->client, &context->error);
        if (!context->client_is_open)
            client_close(&context->client);
    }
    return context->client_is_open ? &context->client : NULL;
}

const Message *context_ask(struct context *context, const Message *request,
                           Message__BodyCase expected)
{
    struct client *client = context_client(context);

    return client ? client_ask(client, &context->arena, request, expected, &context->error) : NULL;
}

const JobInfo *context_show(struct context *context, struct arena *arena, JobRef *ref)
{
    const Message *reply = client_ask(&context->client, arena, MESSAGE_OF(SHOW, show, ref),
                                      MESSAGE__BODY_JOBS, &context->error);

    return reply && reply->jobs->n_jobs && job_info_is_whole(reply->jobs->jobs[0])
               ? reply->jobs->jobs[0]
               : NULL;
}

void context_mark_seen(struct context *context, JobSpan *span)
{
    /* If this is lost, a failure is merely reported twice. */
    context->client.patient = false;
    context_ask(context, MESSAGE_OF(SEEN, seen, span), MESSAGE__BODY_DONE);
}

bool context_cancel(struct context *context, JobRef *ref)
{
    Control control = CONTROL__INIT;

    control.action = ACTION__ACTION_CANCEL;
    control.job = ref;
    return context_ask(context, MESSAGE_OF(CONTROL, control, &control), MESSAGE__BODY_DONE);
}

int context_finish(struct context *context, int status)
{
    status = menu_finish(status);
    if (context->client_is_open)
        client_close(&context->client);
    arena_free(&context->arena);
    return status;
}

int context_fail(const struct context *context)
{
    log_line("%s", context->error.text);
    return EXIT_FAILURE;
}

void job_log_ending(const JobInfo *job)
{
    log_line("job %" PRIu64 " %s: %s", job->id, job_state_name(job->record->state),
             job->record->reason);
}

struct operands parse_signed_operands(struct context *context, const struct usage *usage, int argc,
                                      char **argv, const char **values)
{
    /* A leading blank keeps getopt from taking it for an option. */
    for (int i = 1; i < argc; i++)
        if (*argv[i] == '-' && strspn(argv[i] + 1, "0123456789."))
            argv[i] = arena_printf(&context->arena, " %s", argv[i]);

    struct operands operands = flags_parse(usage, argc, argv, values, 2, 2);

    operands.words[1] += strspn(operands.words[1], " ");
    return operands;
}

void moment_flag_parse(const struct usage *usage, const char **values, int index, enum tense tense,
                       int64_t *moment_us)
{
    struct error error;

    if (values[index] && !parse_moment_us(values[index], tense, clock_wall_us(), moment_us, &error))
        usage_bad_value(usage, index, &error);
}

void print_text_line(const char *text)
{
    char shown[4 * sizeof(struct error)];

    text_escape(shown, sizeof(shown), text);
    puts(shown);
}

JobRef job_ref_parse(const struct usage *usage, const char *text)
{
    JobRef ref = JOB_REF__INIT;
    struct short_text copy;
    struct error error;
    char *index = copy.text;

    snprintf(copy.text, sizeof(copy.text), "%s", text);

    const char *id = strsep(&index, "_");

    ref.has_index = index != NULL;
    if (!parse_number(id, 0, INT64_MAX, &ref.id, &error) ||
        (index && !parse_count(index, 0, INT32_MAX, &ref.index, &error)))
        usage_error(usage, "'%s' is not a job id; write one like 12, or 12_3 for a task", text);
    return ref;
}
