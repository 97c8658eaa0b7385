/* What every subcommand of `gpool` has and uses. */
#pragma once

#include "base/parse/dates.h"
#include "base/parse/flags.h"
#include "tools/client/client.h"
#include "tools/print/subcommands.h"

/* Released by main, so that a subcommand can return from anywhere. */
struct context {
    struct arena arena;
    struct client client;
    bool client_is_open;
    struct error error;
};

command command_admin, command_audit, command_balance, command_cancel, command_cost, command_credit,
    command_down, command_fetch, command_forward, command_gpus, command_hold, command_invite,
    command_join, command_lend, command_logs, command_nodes, command_queue, command_release,
    command_reservations, command_reserve, command_revoke, command_rules, command_run,
    command_serve, command_shell, command_show, command_sites, command_status, command_submit,
    command_trust, command_up, command_usage, command_wait, command_why;
command command_setup;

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
void job_log_ending(const JobInfo *job);
/* Like flags_parse for exactly two operands, of which the second may be a negative number. */
struct operands parse_signed_operands(struct context *context, const struct usage *usage, int argc,
                                      char **argv, const char **values);
/* Leaves `moment_us` alone if the flag was not given. Exits on wrong usage. */
void moment_flag_parse(const struct usage *usage, const char **values, int index, enum tense tense,
                       int64_t *moment_us);
/* Prints a line, escaped. */
void print_text_line(const char *text);
/* "12", or "12_3" for task 3 of array 12. Exits on wrong usage. */
JobRef job_ref_parse(const struct usage *usage, const char *text);
