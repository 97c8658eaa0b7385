/* The tab of users, with their jobs, their limits and their balances. */
#include <string.h>

#include "base/parse/units.h"
#include "proto/model/money.h"
#include "tools/console/tab.h"

enum {
    USER,
    ROLE,
    ACCOUNT,
    SHARE,
    RUNNING,
    WAITING,
    GPUS,
    BALANCE,
    LIMITS,
    COLUMN_COUNT
};

static const struct column columns[COLUMN_COUNT] = {{"USER", 8}, {"ROLE", 0, 100}, {"ACCOUNT", 7},
                                                    {">SHARE"},  {">RUN"},         {">WAIT"},
                                                    {">GPUS"},   {">BALANCE"},     {"LIMITS", 24}};

static size_t count(const struct view *view)
{
    return view->users.len;
}

static const RulesInfo *rules_at(const struct view *view, const char *site)
{
    for (size_t i = 0; i < view->rules->n_other_sites; i++)
        if (strcmp(view->rules->other_sites[i]->site, site) == 0)
            return view->rules->other_sites[i];
    return view->rules;
}

/*
 * Returns the default QoS of the user's own site if they may use it, or else the first there that
 * they may use, or NULL.
 */
static const QosInfo *default_qos(const struct view *view, const UserInfo *user)
{
    const RulesInfo *rules = rules_at(view, user->site);
    const QosInfo *found = NULL;

    for (size_t i = 0; i < rules->n_qos; i++)
        for (size_t k = 0; k < user->n_qos; k++)
            if (strcmp(user->qos[k], rules->qos[i]->name) == 0 &&
                (!found || rules->qos[i]->is_default))
                found = rules->qos[i];
    return found;
}

static const char *limits_of(const QosInfo *qos, struct arena *scratch)
{
    if (!qos)
        return "none";

    const struct {
        uint32_t most;
        const char *of;
    } limits[] = {{qos->max_running_per_user, "running"},
                  {qos->max_submitted_per_user, "submitted"},
                  {qos->max_gpus_per_user, "GPUs"},
                  {qos->max_gpus_per_job, "GPUs per job"}};
    const char *text = "";

    for (size_t i = 0; i < ARRAY_LEN(limits); i++)
        if (limits[i].most)
            text = arena_printf(scratch, "%s%s%u %s", text, *text ? ", " : "", limits[i].most,
                                limits[i].of);
    if (qos->max_time_s)
        text = arena_printf(scratch, "%s%s%s per job", text, *text ? ", " : "",
                            format_duration(qos->max_time_s).text);
    return arena_printf(scratch, "%s (%s)", *text ? text : "none", qos->name);
}

static struct value balance_of(const struct view_user *user)
{
    int64_t left = user->balance ? user->balance->amount - user->balance->accruing : 0;

    return (struct value){user->balance ? VALUE_MONEY : VALUE_NONE, NULL, left};
}

static struct value value(const struct view *view, size_t item, int column, struct arena *scratch)
{
    const struct view_user *user = &view->users.items[item];
    const UserInfo *info = user->info;

    switch (column) {
    case USER:
        return text_value(user->name);
    case ROLE:
        return text_value(!info ? "" : info->is_operator ? "operator" : "user");
    case ACCOUNT:
        return text_value(info ? info->account : "");
    case SHARE:
        return text_value(info ? arena_printf(scratch, "%.2f", info->share / 100.0) : "");
    case RUNNING:
        return count_value(user->running);
    case WAITING:
        return count_value(user->waiting);
    case GPUS:
        return count_value(user->gpus);
    case BALANCE:
        return balance_of(user);
    default:
        return text_value(info ? limits_of(default_qos(view, info), scratch) : "");
    }
}

static uint64_t identity(const struct view *view, size_t item)
{
    return text_hash(view->users.items[item].name);
}

static struct subject subject(const struct view *view, size_t item, size_t map_cell)
{
    const struct view_user *user = &view->users.items[item];

    (void)map_cell;
    return (struct subject){.user = user->name, .account = user->info ? user->info->account : NULL};
}

static void describe(const struct view *view, size_t item, size_t map_cell, struct pen *pen)
{
    const struct view_user *user = &view->users.items[item];
    struct arena scratch = {0};

    (void)map_cell;
    pen_print(pen, STYLE_STRONG, "%s%s", user->name, user->info ? ": " : "");
    if (user->info)
        pen_print(pen, STYLE_PLAIN, "%slimits: %s", user->info->is_operator ? "operator; " : "",
                  limits_of(default_qos(view, user->info), &scratch));
    if (user->balance)
        pen_print(pen, STYLE_PLAIN, "; %s left",
                  money_label(balance_of(user).number, view->rules->currency).text);
    arena_free(&scratch);
}

const struct tab tab_users = {
    .title = "Users",
    .hints = "Enter jobs",
    .operator_hints = "$ credit  i invite",
    .when_empty = "There are no users.",
    .columns = columns,
    .column_count = COLUMN_COUNT,
    .count = count,
    .value = value,
    .identity = identity,
    .subject = subject,
    .describe = describe,
};
