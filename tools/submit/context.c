#include "tools/submit/context.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/log.h"
#include "base/text.h"
#include "proto/model/job_spec.h"

struct client *context_open_client(struct context *context)
{
    if (!context->client_is_open) {
        context->client_is_open = client_open(&context->client, &context->error);
        if (!context->client_is_open)
            client_close(&context->client);
    }
    return context->client_is_open ? &context->client : NULL;
}

struct client *context_dial(struct context *context)
{
    struct client *client = context_open_client(context);

    if (client && !context->client_has_dialled && client->connection.state == CONNECTION_DOWN)
        connection_dial(&client->connection);
    return client;
}

struct client *context_client(struct context *context)
{
    struct client *client = context_open_client(context);

    if (client && !context->client_has_dialled && client->connection.state != CONNECTION_UP)
        client_connect_early(client);
    context->client_has_dialled |= client != NULL;
    return client;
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
    /* If this request is lost, a failure is merely reported twice, so do not wait long for it. */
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

void job_log_end_reason(const JobInfo *job)
{
    log_line("job %" PRIu64 " %s: %s", job->id, job_state_name(job->record->state),
             job->record->reason);
}

void job_log_unsealed(uint64_t id)
{
    log_line("note: job %" PRIu64 " is not sealed, so its results are not verified", id);
}

void print_text_line(const char *text)
{
    char shown[4 * sizeof(struct error)];

    text_escape(shown, sizeof(shown), text);
    puts(shown);
}
