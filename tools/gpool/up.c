/*
 * gpool up: starts or restarts this machine's broker and worker, so that they run with the wanted
 * settings (up_plan.h), whatever state they were in.
 */
#include <errno.h>
#include <poll.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/os/address.h"
#include "base/os/process.h"
#include "base/text.h"
#include "proto/auth/move_notice.h"
#include "proto/model/names.h"
#include "proto/net/join.h"
#include "tools/client/invitations.h"
#include "tools/daemons/control.h"
#include "tools/gpool/commands.h"
#include "tools/gpool/notice.h"
#include "tools/gpool/seal.h"
#include "tools/gpool/status.h"
#include "tools/gpool/up_plan.h"

#define NODE_PATIENCE_US (15 * SECOND_US)
enum {
    WORKER_TOKEN_LIFETIME_S = 600,
    NODE_POLL_MS = 20
};

static const struct usage usage = {
    "gpool up",
    "[OPTIONS]",
    "Start a broker and a worker in the background, with you as operator and first user.\n"
    "Run it again to restart whatever has stopped, or to change options; no job is lost.\n"
    "Options are remembered from one run to the next. An empty value resets one.",
    "gpool up --listen 0.0.0.0:7717",
    up_flags,
    UP_FLAG_COUNT,
};

static const char *local_address(struct context *context, const struct up_settings *settings)
{
    struct address listen = {0};

    address_parse(settings->values[SETTING_LISTEN], &listen, &context->error);
    listen = address_local(&listen);
    return arena_strdup(&context->arena, address_format(&listen).text);
}

static bool start_broker(struct context *context, struct up_settings *settings)
{
    struct daemon_call call = {.role = "broker"};

    daemon_call_add(&call, "--config", settings->values[SETTING_CONFIG]);
    daemon_call_add(&call, "--listen", settings->values[SETTING_LISTEN]);
    daemon_call_add(&call, "--advertise", settings->values[SETTING_ADVERTISE]);

    const char *listening = daemon_start(&context->arena, settings, &call, &context->error);

    if (listening)
        settings->values[SETTING_LISTEN] = listening;
    return listening != NULL;
}

/* Returns the notice as a text if the worker has missed a move of the site, or else NULL. */
static const char *missed_notice(struct context *context, const struct up_settings *settings)
{
    const struct client *client = context_client(context);
    struct member worker;
    bool is_behind =
        member_load(&worker, daemon_state(settings, "worker").text, &(struct error){""}) &&
        client && worker.membership->grid->move_count < client->member.membership->grid->move_count;
    const AbsentMembers *absent = is_behind ? context_absent_members(context) : NULL;

    member_free(&worker);
    return absent && absent->move_notice ? move_notice_format(&context->arena, absent->move_notice)
                                         : NULL;
}

static bool start_worker(struct context *context, struct up_settings *settings)
{
    struct invitation invitation = {ROLE__ROLE_WORKER, "", 1, WORKER_TOKEN_LIFETIME_S};
    struct daemon_call call = {.role = "worker"};
    struct client *client = context_client(context);

    if (!client)
        return false;
    if (member_exists(daemon_state(settings, "worker").text))
        call.input = missed_notice(context, settings);
    else if (!(call.input = client_invite(client, &context->arena, &invitation, &context->error)))
        return false;
    daemon_call_add(&call, "--join", call.input ? "-" : NULL);
    /* After a move the broker may be another lab's, and down. The worker then waits for it alone.
     */
    call.is_not_awaited =
        client->member.membership->n_former && client->connection.state != CONNECTION_UP;
    if (!call.is_not_awaited)
        daemon_call_add(&call, "--broker", client->member.membership->grid->address);
    for (int i = 0; i <= SETTING_RUN_AS; i++)
        daemon_call_add(&call, arena_printf(&context->arena, "--%s", up_flags[i].name),
                        settings->values[i]);
    return daemon_start(&context->arena, settings, &call, &context->error) != NULL;
}

/*
 * Starts or restarts a daemon. If it was running and fails with the new settings, it is started
 * again with the old ones, so that a mistake does not leave the grid down.
 */
static bool ensure_running(struct context *context, struct up_plan *plan, const char *role,
                           bool restart,
                           bool (*start)(struct context *context, struct up_settings *settings))
{
    bool was_running = daemon_running(&plan->before, role);

    if (was_running && !restart)
        return true;
    if (!daemon_stop(&plan->before, role, &context->error))
        return false;
    if (start(context, &plan->wanted))
        return true;

    struct error cause = context->error;
    bool restored = was_running && start(context, &plan->before);

    return FAIL(&context->error, "%s%s", cause.text,
                restored ? " (it runs as before, with the old options)" : "");
}

/* Joins the new grid as its first operator, or on a later run just updates the broker's address. */
static bool become_operator(struct context *context, const struct up_settings *settings)
{
    struct path home = member_user_folder();
    struct daemon_call call = {.role = "broker", .arguments = {"--init"}, .count = 1};
    struct join_request joining = {.address = local_address(context, settings),
                                   .name =
                                       text_is_name(account_name()) ? account_name() : "operator"};
    struct member member = {0};
    bool ready;

    if (member_exists(home.text)) {
        ready = member_load(&member, home.text, &context->error) &&
                member_set_address(&member, home.text, joining.address, &context->error);
    } else {
        daemon_call_add(&call, "--site", settings->values[SETTING_SITE]);
        joining.token = daemon_start(&context->arena, settings, &call, &context->error);
        ready = joining.token && join_with_token(&member, home.text, &joining, &context->error);
    }
    member_free(&member);
    return ready;
}

/*
 * Check the rules file before stopping the broker. If it was edited in place, there is no old
 * version to fall back on.
 */
static bool config_is_valid(struct context *context, const struct up_settings *settings)
{
    struct daemon_call call = {.role = "broker", .arguments = {"--check-config"}, .count = 1};

    daemon_call_add(&call, "--config", settings->values[SETTING_CONFIG]);
    return daemon_start(&context->arena, settings, &call, &context->error) != NULL;
}

static bool bring_up_broker(struct context *context, struct up_plan *plan)
{
    if (plan->wanted.values[SETTING_NO_FORWARD]) {
        plan->before.values[SETTING_NO_FORWARD] = plan->wanted.values[SETTING_NO_FORWARD];
        return daemon_stop(&plan->before, "broker", &context->error) &&
               up_settings_save(&plan->before, &context->error);
    }
    if (plan->restart_broker && !config_is_valid(context, &plan->wanted))
        return false;
    if (!ensure_running(context, plan, "broker", plan->restart_broker, start_broker))
        return false;
    if (!plan->has_moved_away &&
        setting_differs(plan->before.values[SETTING_LISTEN], plan->wanted.values[SETTING_LISTEN]))
        plan->restart_worker = true;
    /*
     * Save the broker's new settings now, because they are in force even if the worker fails to
     * start.
     */
    for (int i = SETTING_CONFIG; i <= SETTING_SITE; i++)
        plan->before.values[i] = plan->wanted.values[i];
    plan->before.values[SETTING_NO_FORWARD] = NULL;
    return up_settings_save(&plan->before, &context->error) &&
           (plan->has_moved_away || become_operator(context, &plan->wanted));
}

static const NodeInfo *find_node(const Message *reply, const char *name, const char *site)
{
    for (size_t i = 0; i < reply->nodes->n_nodes; i++) {
        const NodeInfo *node = reply->nodes->nodes[i];

        if (node->reachable && strcmp(name_split(node->name).name, name) == 0 &&
            strcmp(node->site, site) == 0)
            return node;
    }
    return NULL;
}

static bool check_running(const struct up_settings *settings, const char *role, struct error *error)
{
    return daemon_running(settings, role) ||
           FAIL(error, "the %s has stopped; see %s", role, daemon_log(settings, role).text);
}

/*
 * Waits until the broker lists the node as reachable. A worker that outlived a restart of the
 * broker takes a moment to reconnect.
 */
static const NodeInfo *await_named_node(struct context *context, const struct up_plan *plan,
                                        const char *name)
{
    const struct up_settings *settings = &plan->wanted;
    int64_t until_us = clock_steady_us() + NODE_PATIENCE_US;
    const Message *reply;

    do {
        reply = context_ask(context, EMPTY_MESSAGE(LIST_NODES, list_nodes), MESSAGE__BODY_NODES);

        const NodeInfo *node =
            reply ? find_node(reply, name, client_site(&context->client)->name) : NULL;

        if (node)
            return node;
        if ((plan->has_moved_away ? !reply : !check_running(settings, "broker", &context->error)) ||
            !check_running(settings, "worker", &context->error))
            return NULL;
        poll(NULL, 0, NODE_POLL_MS);
    } while (clock_steady_us() < until_us);

    if (reply)
        error_set(&context->error, "the worker does not connect; see %s",
                  daemon_log(settings, "worker").text);
    else
        error_set(&context->error, "the broker, process %d, does not serve requests (%s); see %s",
                  (int)daemon_running(settings, "broker"),
                  arena_strdup(&context->arena, context->error.text),
                  daemon_log(settings, "broker").text);
    return NULL;
}

static bool await_node(struct context *context, const struct up_plan *plan)
{
    struct member worker;
    const NodeInfo *node =
        member_load(&worker, daemon_state(&plan->wanted, "worker").text, &context->error)
            ? await_named_node(context, plan, worker.identity.holder->name)
            : NULL;

    member_free(&worker);
    if (node && node->inventory && *node->inventory->note)
        log_line("warning: %s", node->inventory->note);
    return node != NULL;
}

/* Whether the site's broker is elsewhere and does not answer. The status then reports that. */
static bool is_cut_off(struct context *context, const struct up_plan *plan)
{
    return plan->has_moved_away && context_client(context) &&
           context->client.connection.state != CONNECTION_UP;
}

static bool ensure_sealing_key(struct context *context, const struct up_plan *plan)
{
    if (is_cut_off(context, plan) || seal_if_needed(context))
        return true;
    /* If the broker has died meanwhile, that is the cause to report. */
    if (!plan->has_moved_away)
        check_running(&plan->wanted, "broker", &context->error);
    return false;
}

static bool bring_up_worker(struct context *context, struct up_plan *plan)
{
    const char *run_as = plan->wanted.values[SETTING_RUN_AS];

    if (plan->wanted.values[SETTING_NO_WORKER])
        return daemon_stop(&plan->wanted, "worker", &context->error);
    plan->restart_worker |= missed_notice(context, &plan->wanted) != NULL;
    if (!ensure_running(context, plan, "worker", plan->restart_worker, start_worker))
        return false;
    if (run_as && geteuid() != 0)
        log_line("warning: every user's jobs run as %s, and can read all that you can", run_as);
    return is_cut_off(context, plan) || await_node(context, plan);
}

int command_up(struct context *context, int argc, char **argv)
{
    const char *given[UP_FLAG_COUNT] = {0};
    struct up_plan plan = {0};

    flags_parse(&usage, argc, argv, given, 0, 0);
    up_plan_check_flags(context, &usage, given);
    /*
     * The daemons must not keep the current directory busy. GPOOL_HOME is made absolute first,
     * because the worker finds its owner's key there.
     */
    if (setenv("GPOOL_HOME", member_user_folder().text, 1) != 0 || chdir("/") != 0)
        die("cannot leave the current directory: %s", strerror(errno));
    if (!up_settings_lock(&context->error) || !up_plan_make(context, given, &plan) ||
        !bring_up_broker(context, &plan) || !ensure_sealing_key(context, &plan) ||
        !bring_up_worker(context, &plan) || !up_settings_save(&plan.wanted, &context->error))
        return context_fail(context);
    return status_print(context, &plan.wanted, given[UP_FLAG_JSON]);
}
