/* The state that every subcommand of `gpool` and every Slurm front end works with. */
#pragma once

#include "base/parse/dates.h"
#include "base/parse/flags.h"
#include "tools/client/client.h"
#include "tools/print/menu.h"

/* main frees it with context_finish, so a subcommand can return from anywhere. */
struct context {
    struct arena arena;
    struct client client;
    bool client_is_open, client_has_dialled;
    struct error error;
};

#define JSON_FLAG                                                                                  \
    {                                                                                              \
        "json", 0, NULL, "print JSON"                                                              \
    }

/* Opens the client on first use. These functions set the context's error if they fail. */
struct client *context_open_client(struct context *context);
/* Also starts to connect, so that the handshake runs until context_client is called. */
struct client *context_dial(struct context *context);
/* On first use this also connects, since the site may have moved and changed its name. */
struct client *context_client(struct context *context);
const Message *context_ask(struct context *context, const Message *request,
                           Message__BodyCase expected);
/* Asks for one job's details, and returns NULL on failure. The client must be open. */
const JobInfo *context_show(struct context *context, struct arena *arena, JobRef *ref);
/* Tells the broker that the user has seen these jobs' failures, so `wait --all` leaves them out. */
void context_mark_seen(struct context *context, JobSpan *span);
bool context_cancel(struct context *context, JobRef *ref);
/* Frees the context. Returns `status`, or a failure if standard output could not be written. */
int context_finish(struct context *context, int status);
/* Prints the context's error, and returns the exit status for a failure. */
int context_fail(const struct context *context);
/* Says on standard error how a job ended, and why. */
void job_log_end_reason(const JobInfo *job);
/* Says on standard error that a job's results cannot be verified. */
void job_log_unsealed(uint64_t id);
/* Prints a line on standard output, with control characters escaped. */
void print_text_line(const char *text);
