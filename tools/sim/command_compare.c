/* `gpool sim compare` replays one workload under several rules or clusters. */
#include <errno.h>
#include <string.h>
#include <sys/stat.h>

#include "base/lists.h"
#include "base/log.h"
#include "base/os/files.h"
#include "broker/core/queue/policy.h"
#include "broker/core/search/search.h"
#include "tools/print/json_out.h"
#include "tools/print/table.h"
#include "tools/sim/commands.h"
#include "tools/sim/report.h"
#include "tools/sim/setup.h"

enum {
    HTML = SETUP_FLAG_COUNT,
    POLICY,
    PLACEMENT,
    BACKFILL,
    ADD,
    OTHER_CLUSTER,
    OTHER_CONFIG,
    FLAG_COUNT
};

static const struct flag flags[FLAG_COUNT] = {
    SETUP_FLAGS,
    [HTML] = {"html", 0, "REPORT", "write an HTML page with plots to this file"},
    [POLICY] = {"policy", 0, "LIST", "try each of these queue policies", true},
    [PLACEMENT] = {"placement", 0, "LIST",
                   "try each of these placements, which may include first-fit", true},
    [BACKFILL] = {"backfill", 0, "LIST", "try each of these kinds of backfill", true},
    [ADD] = {"add", 0, "MODEL:N", "try the cluster with one more node, which has these GPUs",
             .repeats = true},
    [OTHER_CLUSTER] = {"other-cluster", 0, "FILE", "try this cluster instead", .repeats = true},
    [OTHER_CONFIG] = {"other-config", 0, "FILE", "try these rules instead", .repeats = true},
};

static const struct usage usage = {
    "gpool sim compare",
    "FILE [OPTIONS]",
    "Replay a workload as things are, and again for each change that is named, one change at a\n"
    "time. If none is, every policy is tried. FILE is as for 'gpool sim trace'.",
    "gpool sim compare year.csv --cluster lab.ini --policy fair-share --add l40:4 --html "
    "report.html",
    flags,
    FLAG_COUNT};

struct variant {
    const char *label;
    struct config config;
    bool owns_rules;
    struct layout layout;
};

struct comparison {
    struct setup setup;
    struct arena arena;
    struct variant variants[MOST_SCENARIOS];
    struct scenario scenarios[MOST_SCENARIOS];
    size_t count;
    struct error error;
};

static struct variant *add_variant(struct comparison *comparison, const char *label)
{
    if (comparison->count == MOST_SCENARIOS)
        usage_error(&usage, "name up to %d changes", MOST_SCENARIOS - 1);

    struct variant *variant = &comparison->variants[comparison->count++];

    *variant = (struct variant){label, comparison->setup.config, false,
                                layout_copy(&comparison->setup.layout)};
    return variant;
}

static bool add_change(struct comparison *comparison, int flag, const char *value)
{
    struct variant *variant = add_variant(
        comparison, arena_printf(&comparison->arena, "%s %s",
                                 flags[flag].name + (flag >= OTHER_CLUSTER ? strlen("other-") : 0),
                                 flag >= OTHER_CLUSTER ? path_base(value) : value));

    if (flag == OTHER_CONFIG)
        return variant->owns_rules = setup_load_config(&comparison->setup, value, &variant->config,
                                                       &comparison->error);
    if (flag < ADD) {
        setup_change_rule(&variant->config.rules, &usage, flag, value);
        return true;
    }
    if (flag == OTHER_CLUSTER) {
        layout_free(&variant->layout);
        variant->layout = layout_for(&comparison->setup.trace);
        if (!layout_read(&variant->layout, value, &comparison->error))
            return false;
    } else if (!layout_add_node(&variant->layout, value, &comparison->error)) {
        usage_bad_value(&usage, ADD, &comparison->error);
    }
    layout_mention_unknown_models(&variant->layout, &variant->config.rules);
    return true;
}

static bool add_changes(struct comparison *comparison, const char **values)
{
    struct arena *arena = &comparison->arena;
    const char *policies = policy_names();

    add_variant(comparison, "as it is");
    for (int flag = POLICY; flag < FLAG_COUNT; flag++)
        for (char *rest = values[flag] ? arena_strdup(arena, values[flag]) : NULL, *value;
             (value = strsep(&rest, flags[flag].is_list ? ", " : FLAG_SEPARATOR));)
            if (*value && !add_change(comparison, flag, value))
                return false;
    if (comparison->count > 1)
        return true;
    for (struct list_item item; list_next(&policies, &item);)
        if (!list_item_is(item, "or") &&
            !list_item_is(item, comparison->setup.config.rules.policy->name))
            add_change(comparison, POLICY, arena_copy(arena, item.text, item.len));
    return true;
}

static void run_all(struct comparison *comparison)
{
    static const char *const backfills[] = {
        [BACKFILL_OFF] = "off", [BACKFILL_EASY] = "easy", [BACKFILL_PREDICTIVE] = "predictive"};
    struct arena *arena = &comparison->arena;

    for (size_t i = 0; i < comparison->count; i++) {
        const struct variant *variant = &comparison->variants[i];
        const struct rules *rules = &variant->config.rules;
        struct scenario *scenario = &comparison->scenarios[i];

        scenario->label = variant->label;
        scenario->terms =
            arena_printf(arena, "%s; policy %s, placement %s, backfill %s",
                         layout_describe(&variant->layout, arena), rules->policy->name,
                         rules->placement->name, backfills[rules->backfill]);
        replay_run(&scenario->replay, &comparison->setup.trace, &variant->layout, rules,
                   arena_printf(arena, "scenario %zu of %zu", i + 1, comparison->count));
        scenario->summary = summary_of(&scenario->replay);
        if (!i || scenario->summary.skipped != comparison->scenarios->summary.skipped)
            summary_mention_skipped(&scenario->summary, scenario->label);
    }
}

static void print_table(const struct comparison *comparison)
{
    struct table table;

    table_start(&table, SCENARIO_HEADINGS);
    for (size_t i = 0; i < comparison->count; i++) {
        table_cell(&table, "%s", comparison->scenarios[i].label);
        for (int column = 0; column < SCENARIO_CELLS; column++)
            table_cell(&table, "%s", scenario_cell(&comparison->scenarios[i], column).text);
    }
    table_print(&table);
}

static void print_json(const struct comparison *comparison)
{
    for (size_t i = 0; i < comparison->count; i++) {
        const struct scenario *scenario = &comparison->scenarios[i];
        json_t *out = json_pack("{soso}", "scenario", json_text_or_null(scenario->label), "terms",
                                json_text_or_null(scenario->terms));

        json_object_update_new(
            out, json_of_summary(&scenario->summary, comparison->setup.trace.has_gpus));
        json_print_item(i, out);
    }
    json_end_list(comparison->count);
}

static bool cannot_write(struct comparison *comparison, const char *path)
{
    return FAIL(&comparison->error, "cannot write %s: %s", path, strerror(errno));
}

/* Only an HTML page may be overwritten, so that a mistyped --html cannot destroy the trace. */
static bool may_replace(struct comparison *comparison, const char *path)
{
    struct stat info;

    return stat(path, &info) != 0 || !S_ISREG(info.st_mode) || !info.st_size ||
           strncasecmp(kernel_read(*path == '/' ? "" : ".", path).text, "<!DOCTYPE html",
                       strlen("<!DOCTYPE html")) == 0 ||
           FAIL(&comparison->error, "%s is there, and is no HTML page; give --html another name",
                path);
}

/* The page's file is opened first, so that a wrong path is reported before the slow replays. */
static bool compare(struct comparison *comparison, const char **values)
{
    const char *path = values[HTML];

    if (path && !may_replace(comparison, path))
        return false;

    FILE *file = path ? fopen(path, "we") : NULL;
    struct buffer page = {0};

    if (path && !file)
        return cannot_write(comparison, path);
    run_all(comparison);
    (values[SETUP_JSON] ? print_json : print_table)(comparison);
    if (!file)
        return true;
    report_write(&page, comparison->scenarios, comparison->count);

    bool is_written = fwrite(page.data, 1, page.len, file) == page.len;

    buffer_free(&page);
    return (fclose(file) == 0 && is_written) || cannot_write(comparison, path);
}

int command_compare(struct context *context, int argc, char **argv)
{
    const char *values[FLAG_COUNT] = {0},
               *path = flags_parse(&usage, argc, argv, values, 1, 1).words[0];
    struct comparison *comparison = xcalloc(1, sizeof(*comparison));
    bool is_done = setup_load(&comparison->setup, &usage, values, path, &comparison->error) &&
                   add_changes(comparison, values) && compare(comparison, values);

    (void)context;
    if (!is_done)
        log_line("%s", comparison->error.text);
    for (size_t i = 0; i < comparison->count; i++) {
        summary_free(&comparison->scenarios[i].summary);
        replay_free(&comparison->scenarios[i].replay);
        layout_free(&comparison->variants[i].layout);
        if (comparison->variants[i].owns_rules)
            rules_free(&comparison->variants[i].config.rules);
    }
    setup_free(&comparison->setup);
    arena_free(&comparison->arena);
    free(comparison);
    return is_done ? EXIT_SUCCESS : EXIT_FAILURE;
}
