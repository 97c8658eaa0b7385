#include "tools/sim/setup.h"

#include <string.h>
#include <strings.h>

#include "broker/core/search/search.h"
#include "broker/setting_values.h"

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
    if (!config_load(values[SETUP_CONFIG], &setup->config, error) ||
        (values[SETUP_CLUSTER] && !layout_read(&setup->layout, values[SETUP_CLUSTER], error)) ||
        !trace_read(&setup->trace, path, &options, error))
        return false;
    if (!values[SETUP_CLUSTER])
        layout_assume(&setup->layout, &setup->trace);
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
    static const struct placement first_fit = {"first-fit", .is_blind = true};
    const char *rule = usage->flags[index].name;
    struct error error;
    bool is_known = true;

    if (strcmp(rule, "policy") == 0)
        is_known = read_policy((struct value){NULL, value, &rules->policy}, &error);
    else if (strcmp(rule, "backfill") == 0)
        is_known = read_backfill((struct value){NULL, value, &rules->backfill}, &error);
    else if (strcasecmp(value, first_fit.name) == 0)
        rules->placement = &first_fit;
    else
        is_known = read_placement((struct value){NULL, value, &rules->placement}, &error) ||
                   FAIL(&error, "%s, or first-fit", error.text);
    if (!is_known)
        usage_bad_value(usage, index, &error);
}
