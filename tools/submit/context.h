/* What every subcommand of `gpool` has and uses. */
#pragma once

#include "base/parse/dates.h"
#include "base/parse/flags.h"
#include "tools/client/client.h"
#include "tools/print/menu.h"

/* Released by main, so that a subcommand can return from anywhere. */
struct context {
    struct arena arena;
    struct client client;
    bool client_is_open;
    struct error error;
};

#define JSON_FLAG                                                                                  \
    {                                                                                              \
        "json", 0, NULL, "print JSON"                                                              \
    }

/* Opens the client at first use. NULL on failure, with the context's error set. */
struct client *context_client(struct context *context);
const Message *context_ask(struct context *context, const Message *request,
                           Message__BodyCase expected);
/* One job in full, or NULL on failure. The client must be open. */
const JobInfo *context_show(struct context *context, struct arena *arena, JobRef *ref);
/* Tells the broker that these jobs' failures are reported, so that `wait --all` leaves them out. */
void context_mark_seen(struct context *context, JobSpan *span);
bool context_cancel(struct context *context, JobRef *ref);
/* Releases it, and returns the program's exit status. */
int context_finish(struct context *context, int status);
/* Prints the context's error, and returns the exit status for a failure. */
int context_fail(const struct context *context);
/* Says on standard error how a job ended, and why. */
void job_log_end_reason(const JobInfo *job);
/* Prints a line, escaped. */
void print_text_line(const char *text);
