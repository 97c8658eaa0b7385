#include "tools/gpool/up_plan.h"

#include <string.h>

#include "base/log.h"
#include "base/os/address.h"
#include "base/text.h"
#include "proto/model/inventory.h"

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
    static const enum setting paths[] = {SETTING_CONFIG, SETTING_MAP, SETTING_SCRATCH};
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

/*
 * If GPOOL_HOME has a grid, it must be one that `gpool up` started here, with the same state and
 * site.
 */
static bool check_existing_grid(const struct up_plan *plan, const char **given, struct error *error)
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
        if (given[flag] && setting_differs(given[flag], before[flag]))
            return FAIL(error,
                        "this grid was started with --%s %s, which cannot change; leave the "
                        "option out, or set GPOOL_HOME to another folder",
                        up_flags[flag].name, before[flag]);
    return true;
}

bool up_plan_make(struct context *context, const char **given, struct up_plan *plan)
{
    const char **wanted = plan->wanted.values;

    if (!up_settings_load(&context->arena, &plan->before, &context->error) ||
        !check_existing_grid(plan, given, &context->error))
        return false;
    plan->wanted = plan->before;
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
    if (!wanted[SETTING_LISTEN])
        wanted[SETTING_LISTEN] = "127.0.0.1:0";
    if (!wanted[SETTING_SITE])
        wanted[SETTING_SITE] = "home";
    if (!wanted[SETTING_STATE])
        wanted[SETTING_STATE] = default_state(context);
    return wanted[SETTING_STATE] && folder_make_private(wanted[SETTING_STATE], &context->error);
}
