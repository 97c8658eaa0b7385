#include "tools/sim/setup.h"

#include <string.h>
#include <strings.h>

#include "base/log.h"
#include "broker/config/values.h"
#include "broker/core/search/search.h"

/*
 * Chooses the GPU model that the trace's run times are for. All scenarios must use the same one, or
 * a faster cluster would gain nothing.
 */
static void choose_usual_model(struct setup *setup, const char *given)
{
    bool is_needed = false;

    setup->trace.usual_model = given ? given : layout_first_model(&setup->layout);
    VEC_EACH (job, setup->trace.jobs)
        is_needed |= job->gpus && !job->fault && !*job->ran_on && !*job->needs;
    if (is_needed && !given && *setup->trace.usual_model)
        log_line("its run times are taken to be for the model %s, unless --ran-on names another",
                 setup->trace.usual_model);
}

bool setup_load_config(const struct setup *setup, const char *path, struct config *config,
                       struct error *error)
{
    const char *first = layout_first_site(&setup->layout);

    return config_load_for(path, (struct naming){first, first}, config, error);
}

bool setup_load(struct setup *setup, const struct usage *usage, const char **values,
                const char *path, struct error *error)
{
    struct trace_options options = {values[SETUP_THROUGHPUTS],
                                    .is_one_batch = values[SETUP_ONE_BATCH]};
    const char *dates = values[SETUP_DATES];

    *setup = (struct setup){0};
    if (dates && strcasecmp(dates, "dmy") != 0 && strcasecmp(dates, "mdy") != 0)
        usage_error(usage, "--dates: write dmy or mdy");
    if (dates)
        options.dates = strcasecmp(dates, "dmy") == 0 ? DATES_DAY_FIRST : DATES_MONTH_FIRST;
    if (!trace_read(&setup->trace, path, &options, error))
        return false;
    setup->layout = layout_for(&setup->trace);
    if (!values[SETUP_CLUSTER])
        layout_assume(&setup->layout, &setup->trace);
    else if (!layout_read(&setup->layout, values[SETUP_CLUSTER], error))
        return false;
    if (!setup_load_config(setup, values[SETUP_CONFIG], &setup->config, error))
        return false;
    layout_mention_unknown_models(&setup->layout, &setup->config.rules);
    choose_usual_model(setup, values[SETUP_RAN_ON]);
    return true;
}

void setup_free(struct setup *setup)
{
    trace_free(&setup->trace);
    layout_free(&setup->layout);
    rules_free(&setup->config.rules);
}

void setup_change_rule(struct rules *rules, const struct usage *usage, int index, const char *value)
{
    static const struct placement first_fit = {"first-fit", .ignores_run_times = true};
    const char *rule = usage->flags[index].name;
    struct error error;
    bool is_known = true;

    if (strcmp(rule, "policy") == 0)
        is_known = policy_value.read((struct value){NULL, value, rules}, &error);
    else if (strcmp(rule, "backfill") == 0)
        is_known = backfill_value.read((struct value){NULL, value, &rules->backfill}, &error);
    else if (strcasecmp(value, first_fit.name) == 0)
        rules->placement = &first_fit;
    else
        is_known = placement_value.read((struct value){NULL, value, rules}, &error) ||
                   FAIL(&error, "%s, or first-fit", error.text);
    if (!is_known)
        usage_bad_value(usage, index, &error);
}
