#include "tools/gpool/status.h"

#include <inttypes.h>

#include "base/log.h"
#include "base/parse/units.h"
#include "tools/client/absent_members.h"
#include "tools/daemons/former_broker.h"
#include "tools/gpool/commands.h"
#include "tools/gpool/notice.h"
#include "tools/print/json.h"
#include "tools/print/table.h"

const Summary *status_ask(struct context *context)
{
    const Message *reply =
        context_ask(context, EMPTY_MESSAGE(SUMMARIZE, summarize), MESSAGE__BODY_SUMMARY);

    return reply ? reply->summary : NULL;
}

bool status_has_moved_away(const struct context *context, const struct up_settings *settings)
{
    const struct member *member = &context->client.member;

    return context->client_is_open && settings->values[SETTING_STATE] &&
           member->membership->n_former &&
           !broker_is_present(daemon_state(settings, "broker").text, member);
}

static const char *broker_address(const struct client *client)
{
    return client->public_address ? client->public_address : client->connection.grid->address;
}

static void print_json(struct context *context, const struct up_settings *settings,
                       const Summary *summary)
{
    const struct client *client = &context->client;
    const AbsentMembers *absent = context_absent_members(context);
    bool has_moved_away = status_has_moved_away(context, settings);
    pid_t local = daemon_running(settings, "broker");
    const struct identity *self = &client->member.identity;
    pid_t broker = summary ? (pid_t)summary->pid : has_moved_away ? 0 : local;
    json_t *status = json_pack(
        "{s{sososb}s{so}ssssss}", "broker", "pid", json_count_or_null((uint64_t)broker), "address",
        json_text_or_null(broker_address(client)), "reachable", summary != NULL, "worker", "pid",
        json_count_or_null((uint64_t)daemon_running(settings, "worker")), "user",
        self->holder->name, "role", role_name(self->holder->role), "site", self->site->name);

    if (summary)
        json_object_set_new(
            status, "grid",
            json_pack("{sisisisisisisIsI}", "nodes", summary->nodes, "nodes_up", summary->nodes_up,
                      "gpus", summary->gpus, "free_gpus", summary->free_gpus, "free_gpus_elsewhere",
                      summary->free_gpus_elsewhere, "unused_gpus", summary->unused_gpus, "running",
                      (json_int_t)summary->running, "waiting", (json_int_t)summary->waiting));
    if (has_moved_away)
        json_set(status, "former_broker",
                 json_pack("{so}", "pid", json_count_or_null((uint64_t)local)));
    if (absent)
        json_set(status, "not_followed", json_of_absent_members(absent));
    json_print(status);
}

static void add_daemon(struct table *table, const struct up_settings *settings, const char *role)
{
    pid_t pid = daemon_running(settings, role);

    table_cell(table, "%s", role);
    if (pid)
        table_cell(table, "process %d, logging to %s", (int)pid, daemon_log(settings, role).text);
    else
        table_cell(table, "stopped; 'gpool up' starts it");
}

static void add_nodes(struct table *table, const Summary *summary)
{
    struct buffer text = {0};

    buffer_printf(&text, "%u of %u up, with %u of %u GPU%s free", summary->nodes_up, summary->nodes,
                  summary->free_gpus, summary->gpus, plural(summary->gpus));
    if (summary->free_gpus_elsewhere)
        buffer_printf(&text, " (%u only with --site)", summary->free_gpus_elsewhere);
    if (summary->unused_gpus > summary->free_gpus)
        buffer_printf(&text, "; %u unused but not free to you, and 'gpool gpus' says why",
                      summary->unused_gpus - summary->free_gpus);
    table_cell(table, "%s", text.data);
    buffer_free(&text);
}

static void add_former_broker(struct table *table, const struct up_settings *settings,
                              bool all_have_followed)
{
    pid_t pid = daemon_running(settings, "broker");

    if (!pid && (all_have_followed || settings->values[SETTING_NO_FORWARD]))
        return;
    table_cell(table, "broker");
    if (!pid)
        table_cell(table, "stopped; 'gpool up' starts it, to send members to the new grid");
    else
        table_cell(table, "process %d, which only sends members to the new grid%s", (int)pid,
                   all_have_followed
                       ? "; all have followed, so 'gpool up --no-forward' can switch it off"
                       : "");
}

static void print_text(struct context *context, const struct up_settings *settings,
                       const Summary *summary)
{
    const struct client *client = &context->client;
    const AbsentMembers *absent = context_absent_members(context);
    const char *behind = absent ? absent_members_text(&context->arena, absent) : NULL;
    const struct identity *self = &client->member.identity;
    struct table table;

    table_start_plain(&table, 2);
    table_cell(&table, "grid");
    table_cell(&table, "%s%s", broker_address(client), summary ? "" : ", which does not answer");
    table_cell(&table, "you");
    table_cell(&table, "%s %s of site %s", role_name(self->holder->role), self->holder->name,
               self->site->name);
    if (behind) {
        table_cell(&table, "move");
        table_cell(&table,
                   "not followed yet by %s; they need the former broker, or the text from 'gpool "
                   "admin notice'",
                   behind);
    }
    if (status_has_moved_away(context, settings))
        add_former_broker(&table, settings, absent && !behind);
    else if (settings->values[SETTING_STATE])
        add_daemon(&table, settings, "broker");
    if (settings->values[SETTING_STATE] && !settings->values[SETTING_NO_WORKER])
        add_daemon(&table, settings, "worker");
    if (summary) {
        table_cell(&table, "nodes");
        add_nodes(&table, summary);
        table_cell(&table, "jobs");
        table_cell(&table, "%" PRIu64 " running, %" PRIu64 " waiting", summary->running,
                   summary->waiting);
    }
    table_print(&table);
}

int status_print(struct context *context, const struct up_settings *settings, bool as_json)
{
    const Summary *summary = status_ask(context);

    if (summary && *summary->warning)
        log_line("warning: %s", summary->warning);
    if (context->client_is_open)
        (as_json ? print_json : print_text)(context, settings, summary);
    return summary ? EXIT_SUCCESS : context_fail(context);
}

int command_status(struct context *context, int argc, char **argv)
{
    static const struct flag flags[] = {JSON_FLAG};
    static const struct usage usage = {
        "gpool status",
        "[--json]",
        "Show whether the grid is running. The exit status is 1 if the broker does not answer.",
        "gpool status --json",
        flags,
        ARRAY_LEN(flags)};
    const char *as_json = NULL;
    struct up_settings settings;

    flags_parse(&usage, argc, argv, &as_json, 0, 0);
    if (!up_settings_load(&context->arena, &settings, &context->error))
        return context_fail(context);
    return status_print(context, &settings, as_json);
}
