#include "tools/gpool/up_plan.h"

#include <string.h>
#include <sys/stat.h>

#include "base/log.h"
#include "base/os/address.h"
#include "base/text.h"
#include "proto/model/inventory.h"
#include "tools/daemons/former_broker.h"

static const char *unless_empty(const char *value)
{
    return value && *value ? value : NULL;
}

bool setting_differs(const char *a, const char *b)
{
    return a && b ? strcmp(a, b) != 0 : a != b;
}

void up_plan_check_flags(struct context *context, const struct usage *usage, const char **given)
{
    struct declaration declared = {unless_empty(given[SETTING_GPUS]),
                                   unless_empty(given[SETTING_CPUS]),
                                   unless_empty(given[SETTING_MEM])};
    static const enum setting paths[] = {SETTING_CONFIG, SETTING_MAP, SETTING_SCRATCH,
                                         SETTING_BROKER_STATE};
    struct address address;
    Inventory inventory;

    if (!inventory_declare(&context->arena, &declared, &inventory, &context->error))
        usage_error(usage, "%s", context->error.text);
    for (int flag = SETTING_LISTEN; flag <= SETTING_ADVERTISE; flag++)
        if (unless_empty(given[flag]) && !address_parse(given[flag], &address, &context->error))
            usage_bad_value(usage, flag, &context->error);
    if (given[SETTING_SITE] && !text_is_name(given[SETTING_SITE]))
        usage_error(usage, "--site: '%s' cannot be a name; " NAME_RULE, given[SETTING_SITE]);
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

/* --broker-state names the broker that the site has left for. It knows its own address. */
static bool adopt_broker(struct context *context, const struct member *member, const char *state,
                         struct up_plan *plan)
{
    const char **wanted = plan->wanted.values;
    struct path rules = path_format("%s/rules.ini", state);

    if (!member || !broker_is_present(state, member))
        return FAIL(&context->error,
                    "%s does not hold the broker of the grid that %s is in; give the folder that "
                    "'gpool admin leave' made",
                    state, member_user_folder().text);
    wanted[SETTING_LISTEN] = wanted[SETTING_ADVERTISE] = wanted[SETTING_NO_FORWARD] = NULL;
    wanted[SETTING_CONFIG] =
        path_exists(rules.text) ? arena_strdup(&context->arena, rules.text) : NULL;
    wanted[SETTING_SITE] = arena_strdup(&context->arena, member->identity.site->name);
    /* Whoever has not used `gpool up` before has started this machine's worker in another way. */
    if (!plan->before.values[SETTING_STATE])
        wanted[SETTING_NO_WORKER] = "";
    return true;
}

/*
 * If GPOOL_HOME has a grid, it must be one that `gpool up` started here, with the same state and
 * site, or one that the site has since moved to.
 */
static bool check_existing_grid(struct up_plan *plan, const struct member *member,
                                const char **given, struct error *error)
{
    struct path home = member_user_folder();
    const char *const *before = plan->before.values;

    if (!before[SETTING_STATE])
        return FAIL(error,
                    "%s has joined a grid that 'gpool up' did not start; to start your own, "
                    "set GPOOL_HOME to another folder",
                    home.text);

    struct path broker = daemon_state(&plan->before, "broker");

    plan->has_moved_away = member->membership->n_former && !broker_is_present(broker.text, member);
    if (!path_exists(broker.text) &&
        !(plan->has_moved_away && path_exists(daemon_state(&plan->before, "worker").text)))
        return FAIL(error,
                    "this grid's state, %s, is not on this machine; run 'gpool up' where it "
                    "is, or set GPOOL_HOME to another folder",
                    before[SETTING_STATE]);
    if (!path_exists(broker.text))
        plan->wanted.values[SETTING_NO_FORWARD] = "";
    if (given[SETTING_SITE] && strcmp(given[SETTING_SITE], member->identity.site->name) == 0)
        given[SETTING_SITE] = NULL;
    for (int flag = SETTING_STATE; flag <= SETTING_SITE; flag++)
        if (given[flag] && setting_differs(given[flag], before[flag]))
            return FAIL(error,
                        "this grid was started with --%s %s, which cannot change; leave the "
                        "option out, or set GPOOL_HOME to another folder",
                        up_flags[flag].name, before[flag]);
    return true;
}

/* `member` is NULL if GPOOL_HOME has none. */
static bool plan_broker(struct context *context, const struct member *member, const char **given,
                        struct up_plan *plan)
{
    const char *const *before = plan->before.values, *adopted = given[SETTING_BROKER_STATE];
    struct error *error = &context->error;

    if (!adopted || !setting_differs(adopted, before[SETTING_BROKER_STATE]))
        return !member || check_existing_grid(plan, member, given, error);
    if (given[SETTING_STATE] && before[SETTING_STATE] &&
        setting_differs(given[SETTING_STATE], before[SETTING_STATE]))
        return FAIL(error, "this machine's worker is in %s; leave --state out",
                    before[SETTING_STATE]);
    return adopt_broker(context, member, adopted, plan);
}

static bool plan_forwarding(const char **given, struct up_plan *plan, struct error *error)
{
    if (given[SETTING_NO_FORWARD] && !plan->has_moved_away)
        return FAIL(error, "--no-forward is for a broker whose site has moved to another grid; "
                           "'gpool down' stops this one");
    if (given[SETTING_NO_FORWARD] || given[UP_FLAG_FORWARD])
        plan->wanted.values[SETTING_NO_FORWARD] = given[SETTING_NO_FORWARD];
    /* A script may repeat the options with which the grid was first started. */
    if (plan->has_moved_away && unless_empty(given[SETTING_CONFIG]))
        log_line("warning: --config has no effect, since the site has moved to another grid; "
                 "load its rules with 'gpool admin reload FILE'");
    if (plan->has_moved_away)
        given[SETTING_CONFIG] = plan->wanted.values[SETTING_CONFIG] =
            plan->before.values[SETTING_CONFIG] = NULL;
    return true;
}

static bool plan_for_home(struct context *context, const char **given, struct up_plan *plan)
{
    struct path home = member_user_folder();
    struct member member = {0};
    bool exists = member_exists(home.text);
    bool is_planned = (!exists || member_load(&member, home.text, &context->error)) &&
                      plan_broker(context, exists ? &member : NULL, given, plan) &&
                      plan_forwarding(given, plan, &context->error);

    member_free(&member);
    return is_planned;
}

/* An upgrade unlinks the old program, and a daemon goes on running that until it is restarted. */
static bool runs_replaced_program(const struct up_settings *settings, const char *role)
{
    pid_t pid = daemon_running(settings, role);
    struct stat program;

    return pid && stat(path_format("/proc/%d/exe", (int)pid).text, &program) == 0 &&
           program.st_nlink == 0;
}

bool up_plan_make(struct context *context, const char **given, struct up_plan *plan)
{
    const char **wanted = plan->wanted.values;

    if (!up_settings_load(&context->arena, &plan->before, &context->error))
        return false;
    plan->wanted = plan->before;
    if (!plan_for_home(context, given, plan))
        return false;
    if (given[SETTING_LISTEN] && setting_differs(given[SETTING_LISTEN], wanted[SETTING_LISTEN]))
        wanted[SETTING_ADVERTISE] = NULL;
    for (int i = 0; i < SETTING_NO_WORKER; i++) {
        if (given[i])
            wanted[i] = unless_empty(given[i]);
        if (setting_differs(wanted[i], plan->before.values[i]))
            *(i <= SETTING_RUN_AS ? &plan->restart_worker : &plan->restart_broker) = true;
    }
    if (given[SETTING_NO_WORKER] || given[UP_FLAG_WORKER] || plan->restart_worker)
        wanted[SETTING_NO_WORKER] = given[SETTING_NO_WORKER];
    /*
     * --config restarts the broker even with the same path, because the file may have been edited.
     */
    plan->restart_broker |= given[SETTING_CONFIG] != NULL;
    plan->restart_broker |= runs_replaced_program(&plan->before, "broker");
    plan->restart_worker |= runs_replaced_program(&plan->before, "worker");
    if (!wanted[SETTING_LISTEN] && !wanted[SETTING_BROKER_STATE])
        wanted[SETTING_LISTEN] = "127.0.0.1:0";
    if (!wanted[SETTING_SITE])
        wanted[SETTING_SITE] = "home";
    if (!wanted[SETTING_STATE])
        wanted[SETTING_STATE] = default_state(context);
    return wanted[SETTING_STATE] && folder_make_private(wanted[SETTING_STATE], &context->error);
}
