/* gpool up: brings this machine's broker and worker to the wanted settings, whatever their state.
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
#include "proto/model/inventory.h"
#include "tools/daemons/control.h"
#include "tools/gpool/status.h"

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

struct plan {
    struct settings before, wanted;
    bool restart_broker, restart_worker;
};

static const char *unless_empty(const char *value)
{
    return value && *value ? value : NULL;
}

static bool differ(const char *a, const char *b)
{
    return a && b ? strcmp(a, b) != 0 : a != b;
}

static void check_flags(struct context *context, const char **given)
{
    struct declaration declared = {unless_empty(given[SETTING_GPUS]),
                                   unless_empty(given[SETTING_CPUS]),
                                   unless_empty(given[SETTING_MEM])};
    static const enum setting paths[] = {SETTING_CONFIG, SETTING_MAP, SETTING_SCRATCH};
    struct address address;
    Inventory inventory;

    if (!inventory_declare(&context->arena, &declared, &inventory, &context->error))
        usage_error(&usage, "%s", context->error.text);
    for (int flag = SETTING_LISTEN; flag <= SETTING_ADVERTISE; flag++)
        if (unless_empty(given[flag]) && !address_parse(given[flag], &address, &context->error))
            usage_bad_value(&usage, flag, &context->error);
    if (given[SETTING_SITE] && !text_is_name(given[SETTING_SITE]))
        usage_error(&usage, "--site: '%s' cannot be a name; " NAME_RULE, given[SETTING_SITE]);
    for (size_t i = 0; i < ARRAY_LEN(paths); i++)
        if (unless_empty(given[paths[i]]))
            given[paths[i]] = arena_strdup(&context->arena, path_absolute(given[paths[i]]).text);
    if (given[SETTING_STATE])
        given[SETTING_STATE] =
            arena_strdup(&context->arena, path_absolute(given[SETTING_STATE]).text);
}

static const char *default_state(struct context *context)
{
    char *folder = arena_strdup(&context->arena, member_user_folder().text);

    if (!path_on_network(folder))
        return folder;

    char *local = mkdtemp(arena_strdup(&context->arena, "/var/tmp/gpool-XXXXXX"));

    if (local)
        log_line(
            "%s is on a network filesystem, so the state is in %s; some systems clear old files "
            "there, so give --state a local folder for a grid that is to last",
            folder, local);
    else
        error_set(&context->error, "%s is on a network filesystem; give --state a local folder",
                  folder);
    return local;
}

/* What a grid is founded with stays. */
static bool check_founded(const struct plan *plan, const char **given, struct error *error)
{
    struct path home = member_user_folder();
    const char *const *before = plan->before.values;

    if (!member_exists(home.text))
        return true;
    if (!before[SETTING_STATE])
        return FAIL(error,
                    "%s has joined a grid that 'gpool up' did not start; to start your own, "
                    "set GPOOL_HOME to another folder",
                    home.text);
    if (!path_exists(daemon_state(&plan->before, "broker").text))
        return FAIL(error,
                    "this grid's state, %s, is not on this machine; run 'gpool up' where it "
                    "is, or set GPOOL_HOME to another folder",
                    before[SETTING_STATE]);
    for (int flag = SETTING_STATE; flag <= SETTING_SITE; flag++)
        if (given[flag] && differ(given[flag], before[flag]))
            return FAIL(error,
                        "this grid was started with --%s %s, which cannot change; leave the "
                        "option out, or set GPOOL_HOME to another folder",
                        up_flags[flag].name, before[flag]);
    return true;
}

static bool make_plan(struct context *context, const char **given, struct plan *plan)
{
    const char **wanted = plan->wanted.values;

    if (!settings_load(&context->arena, &plan->before, &context->error) ||
        !check_founded(plan, given, &context->error))
        return false;
    plan->wanted = plan->before;
    if (given[SETTING_LISTEN] && differ(given[SETTING_LISTEN], wanted[SETTING_LISTEN]))
        wanted[SETTING_ADVERTISE] = NULL;
    for (int i = 0; i < SETTING_NO_WORKER; i++) {
        if (given[i])
            wanted[i] = unless_empty(given[i]);
        if (differ(wanted[i], plan->before.values[i]))
            *(i <= SETTING_RUN_AS ? &plan->restart_worker : &plan->restart_broker) = true;
    }
    if (given[SETTING_NO_WORKER] || given[UP_FLAG_WORKER] || plan->restart_worker)
        wanted[SETTING_NO_WORKER] = given[SETTING_NO_WORKER];
    /* The file may have been edited. */
    plan->restart_broker |= given[SETTING_CONFIG] != NULL;
    if (!wanted[SETTING_LISTEN])
        wanted[SETTING_LISTEN] = "127.0.0.1:0";
    if (!wanted[SETTING_SITE])
        wanted[SETTING_SITE] = "home";
    if (!wanted[SETTING_STATE])
        wanted[SETTING_STATE] = default_state(context);
    return wanted[SETTING_STATE] && folder_make_private(wanted[SETTING_STATE], &context->error);
}

static const char *local_address(struct context *context, const struct settings *settings)
{
    struct address listen = {0};

    address_parse(settings->values[SETTING_LISTEN], &listen, &context->error);
    listen = address_local(&listen);
    return arena_strdup(&context->arena, address_format(&listen).text);
}

static bool start_broker(struct context *context, struct settings *settings)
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

static bool start_worker(struct context *context, struct settings *settings)
{
    struct invitation invitation = {ROLE__ROLE_WORKER, "", 1, WORKER_TOKEN_LIFETIME_S};
    struct daemon_call call = {.role = "worker"};

    if (!member_exists(daemon_state(settings, "worker").text)) {
        struct client *client = context_client(context);

        call.input =
            client ? client_invite(client, &context->arena, &invitation, &context->error) : NULL;
        if (!call.input)
            return false;
        daemon_call_add(&call, "--join", "-");
    }
    daemon_call_add(&call, "--broker", local_address(context, settings));
    for (int i = 0; i <= SETTING_RUN_AS; i++)
        daemon_call_add(&call, arena_printf(&context->arena, "--%s", up_flags[i].name),
                        settings->values[i]);
    return daemon_start(&context->arena, settings, &call, &context->error) != NULL;
}

/* Settings that do not work must not leave a grid down that was up. */
static bool ensure(struct context *context, struct plan *plan, const char *role, bool restart,
                   bool (*start)(struct context *context, struct settings *settings))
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

static bool become_operator(struct context *context, const struct settings *settings)
{
    struct path home = member_user_folder();
    struct daemon_call call = {.role = "broker", .arguments = {"--init"}, .count = 1};
    struct joining joining = {.address = local_address(context, settings),
                              .name = text_is_name(account_name()) ? account_name() : "operator"};
    struct member member = {0};
    bool ready;

    if (member_exists(home.text)) {
        ready = member_load(&member, home.text, &context->error) &&
                member_set_address(&member, home.text, joining.address, &context->error);
    } else {
        daemon_call_add(&call, "--site", settings->values[SETTING_SITE]);
        joining.token = daemon_start(&context->arena, settings, &call, &context->error);
        ready = joining.token && member_join(&member, home.text, &joining, &context->error);
    }
    member_free(&member);
    return ready;
}

/* Before the broker is stopped, since the file as it was is no longer there to go back to. */
static bool config_is_sound(struct context *context, const struct settings *settings)
{
    struct daemon_call call = {.role = "broker", .arguments = {"--check-config"}, .count = 1};

    daemon_call_add(&call, "--config", settings->values[SETTING_CONFIG]);
    return daemon_start(&context->arena, settings, &call, &context->error) != NULL;
}

static bool bring_up_broker(struct context *context, struct plan *plan)
{
    if (plan->restart_broker && !config_is_sound(context, &plan->wanted))
        return false;
    if (!ensure(context, plan, "broker", plan->restart_broker, start_broker))
        return false;
    if (differ(plan->before.values[SETTING_LISTEN], plan->wanted.values[SETTING_LISTEN]))
        plan->restart_worker = true;
    /* The broker's half is now a fact, whatever becomes of the worker's. */
    for (int i = SETTING_CONFIG; i <= SETTING_SITE; i++)
        plan->before.values[i] = plan->wanted.values[i];
    return settings_save(&plan->before, &context->error) && become_operator(context, &plan->wanted);
}

static const NodeInfo *find_node(const Message *reply, const char *name)
{
    for (size_t i = 0; reply && i < reply->nodes->n_nodes; i++)
        if (reply->nodes->nodes[i]->reachable && strcmp(reply->nodes->nodes[i]->name, name) == 0)
            return reply->nodes->nodes[i];
    return NULL;
}

static bool check_running(const struct settings *settings, const char *role, struct error *error)
{
    return daemon_running(settings, role) ||
           FAIL(error, "the %s has stopped; see %s", role, daemon_log(settings, role).text);
}

/* A worker that outlived the broker takes a moment to dial again. */
static const NodeInfo *await_named_node(struct context *context, const struct settings *settings,
                                        const char *name)
{
    int64_t until_us = clock_steady_us() + NODE_PATIENCE_US;
    const Message *reply;

    do {
        reply = context_ask(context, EMPTY_MESSAGE(LIST_NODES, list_nodes), MESSAGE__BODY_NODES);

        const NodeInfo *node = find_node(reply, name);

        if (node)
            return node;
        if (!check_running(settings, "broker", &context->error) ||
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

static bool await_node(struct context *context, const struct settings *settings)
{
    struct member worker;
    const NodeInfo *node =
        member_load(&worker, daemon_state(settings, "worker").text, &context->error)
            ? await_named_node(context, settings, worker.identity.holder->name)
            : NULL;

    member_free(&worker);
    if (node && node->inventory && *node->inventory->note)
        log_line("warning: %s", node->inventory->note);
    return node != NULL;
}

static bool bring_up_worker(struct context *context, struct plan *plan)
{
    const char *run_as = plan->wanted.values[SETTING_RUN_AS];

    if (plan->wanted.values[SETTING_NO_WORKER])
        return daemon_stop(&plan->wanted, "worker", &context->error);
    if (!ensure(context, plan, "worker", plan->restart_worker, start_worker))
        return false;
    if (run_as && geteuid() != 0)
        log_line("warning: every user's jobs run as %s, and can read all that you can", run_as);
    return await_node(context, &plan->wanted);
}

int command_up(struct context *context, int argc, char **argv)
{
    const char *given[UP_FLAG_COUNT] = {0};
    struct plan plan = {0};

    flags_parse(&usage, argc, argv, given, 0, 0);
    check_flags(context, given);
    /* The daemons must keep no folder busy, and the worker finds its owner's key by this. */
    if (setenv("GPOOL_HOME", member_user_folder().text, 1) != 0 || chdir("/") != 0)
        die("cannot leave the current directory: %s", strerror(errno));
    if (!settings_lock(&context->error) || !make_plan(context, given, &plan) ||
        !bring_up_broker(context, &plan) || !bring_up_worker(context, &plan) ||
        !settings_save(&plan.wanted, &context->error))
        return context_fail(context);
    return status_print(context, &plan.wanted, given[UP_FLAG_JSON]);
}
