#include "tools/sim/layout.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>
#include <strings.h>

#include "base/clock.h"
#include "base/lists.h"
#include "base/log.h"
#include "base/os/files.h"
#include "base/parse/units.h"
#include "base/text.h"
#include "broker/config/config.h"
#include "broker/config/ini_file.h"
#include "broker/config/values.h"

#define FIRST_SITE "home"
/* A guessed cluster is this busy on average. */
#define ASSUMED_UTILIZATION 0.8
enum {
    MOST_NODES = 100000,
    MOST_SITES = 256,
    USUAL_NODE_GPUS = 8,
    USUAL_CPUS_PER_GPU = 16,
    USUAL_MIB_PER_CPU = 8192
};

struct reading {
    struct layout *layout;
    struct layout_site *site; /* what the current section describes: a site, or nodes */
    struct layout_nodes *nodes;
    const char *keys; /* the keys seen in the current section */
};

static struct layout_site *site_named(struct layout *layout, const char *name)
{
    VEC_EACH (site, layout->sites)
        if (strcasecmp(site->name, name) == 0)
            return site;
    VEC_PUSH(layout->sites, (struct layout_site){arena_strdup(&layout->arena, name)});
    return &layout->sites.items[layout->sites.len - 1];
}

static struct layout_nodes *add_nodes(struct layout *layout, const char *name, uint32_t count)
{
    VEC_PUSH(layout->nodes, (struct layout_nodes){arena_strdup(&layout->arena, name), NULL, count,
                                                  INVENTORY__INIT});
    return &layout->nodes.items[layout->nodes.len - 1];
}

static bool open_section(void *context, char *heading, struct error *error)
{
    struct reading *reading = context;
    char *name = setting_bare(heading);
    const char *kind = strsep(&name, " \t");
    bool is_site = strcasecmp(kind, "site") == 0;

    if ((!is_site && strcasecmp(kind, "node") != 0) || !name ||
        !text_is_name(name = setting_bare(name)))
        return FAIL(error, "write [node NAME] or [site NAME], and for the name " NAME_RULE);
    VEC_EACH (nodes, reading->layout->nodes)
        if (!is_site && strcasecmp(nodes->name, name) == 0)
            return FAIL(error,
                        "there is a node %s already; give it a count, or this one another name",
                        name);
    reading->keys = "";
    reading->site = is_site ? site_named(reading->layout, name) : NULL;
    reading->nodes = is_site ? NULL : add_nodes(reading->layout, name, 1);
    return true;
}

struct unit {
    const char *name;
    double worth;
};

static bool parse_measure(const char *text, const struct unit *units, double most, double *amount)
{
    char *end;
    double number = strtod(text, &end);

    for (end += strspn(end, " "); units->name; units++)
        if (end > text && strcasecmp(end, units->name) == 0)
            return (*amount = number * units->worth) >= 0 && *amount <= most;
    return false;
}

static bool set_site(struct layout *layout, struct layout_site *site, const char *key,
                     const char *value, struct error *error)
{
    static const struct unit times[] = {{"us", 1}, {"ms", 1e3}, {"s", 1e6}, {NULL}};
    static const struct unit rates[] = {{"Mbit", 1e6 / 8},
                                        {"Mbit/s", 1e6 / 8},
                                        {"Mbps", 1e6 / 8},
                                        {"Gbit", 1e9 / 8},
                                        {"Gbit/s", 1e9 / 8},
                                        {"Gbps", 1e9 / 8},
                                        {NULL}};
    double amount = 0;
    bool lends = true;

    if (strcasecmp(key, "round_trip") == 0) {
        if (!parse_measure(value, times, 60 * SECOND_US, &amount))
            return FAIL(error, "write a time of up to a minute, like 50ms");
        site->round_trip_us = (uint32_t)amount;
    } else if (strcasecmp(key, "bandwidth") == 0) {
        if (!parse_measure(value, rates, 1e15, &amount) || amount < 1)
            return FAIL(error, "write a rate like 100Mbit or 10Gbit");
        site->bytes_per_s = (uint64_t)amount;
    } else if (strcasecmp(key, "lends") == 0) {
        if (!switch_value.read((struct value){NULL, value, &lends}, error))
            return false;
        site->lends_nothing = !lends;
    } else if (strcasecmp(key, "rules") == 0) {
        site->rules_path = arena_strdup(&layout->arena, value);
        return *value || FAIL(error, "write the name of a rules file");
    } else {
        return FAIL(error,
                    "a site has no such key; it takes round_trip, bandwidth, lends and rules");
    }
    return true;
}

static bool declare_gpus(struct layout *layout, struct layout_nodes *nodes, const char *gpus,
                         struct error *error)
{
    Inventory declared;

    if (!inventory_declare(&layout->arena, &(struct declaration){gpus}, &declared, error))
        return FAIL(error, "%s", error->text + strlen("--gpus "));
    nodes->inventory.gpus = declared.gpus;
    nodes->inventory.n_gpus = declared.n_gpus;
    return true;
}

static bool set_nodes(struct layout *layout, struct layout_nodes *nodes, const char *key,
                      const char *value, struct error *error)
{
    if (strcasecmp(key, "gpus") == 0)
        return declare_gpus(layout, nodes, value, error);
    if (strcasecmp(key, "count") == 0)
        return parse_count(value, 0, MOST_NODES, &nodes->count, error);
    if (strcasecmp(key, "cpus") == 0)
        return parse_count(value, 1, NODE_MOST_CPUS, &nodes->inventory.cpus, error);
    if (strcasecmp(key, "mem") == 0)
        return parse_size_mib(value, &nodes->inventory.mem_mib, error);
    if (strcasecmp(key, "site") != 0)
        return FAIL(error, "a node has no such key; it takes gpus, cpus, mem, count and site");
    VEC_EACH (site, layout->sites)
        nodes->site = strcasecmp(site->name, value) == 0 ? site->name : nodes->site;
    return nodes->site || FAIL(error, "there is no [site %s] above", value);
}

static bool set(void *context, const char *key, const char *value, struct error *error)
{
    struct reading *reading = context;

    if (list_has(reading->keys, key))
        return FAIL(error, "it is given twice");
    reading->keys = arena_printf(&reading->layout->arena, "%s %s", reading->keys, key);
    if (reading->nodes)
        return set_nodes(reading->layout, reading->nodes, key, value, error);
    return reading->site ? set_site(reading->layout, reading->site, key, value, error)
                         : FAIL(error, "put it below a heading like [node gpu]");
}

/* Fills in ample cores and memory, so that only GPUs are scarce. Returns the number of nodes. */
static uint64_t fill_in(struct layout *layout)
{
    uint64_t count = 0;

    VEC_EACH (nodes, layout->nodes) {
        Inventory *inventory = &nodes->inventory;
        uint64_t gpus = MAX(inventory->n_gpus, 1);

        nodes->site = nodes->site ? nodes->site : layout->sites.items[0].name;
        if (!inventory->cpus)
            inventory->cpus = (uint32_t)MIN(layout->cpus_per_gpu * gpus, NODE_MOST_CPUS);
        if (!inventory->mem_mib)
            inventory->mem_mib =
                MAX((uint64_t)USUAL_MIB_PER_CPU * inventory->cpus, layout->mib_per_gpu * gpus);
        count += nodes->count;
    }
    return count;
}

struct layout layout_for(const struct trace *trace)
{
    struct layout layout = {.cpus_per_gpu = USUAL_CPUS_PER_GPU};

    VEC_EACH (job, trace->jobs) {
        layout.cpus_per_gpu =
            MAX(layout.cpus_per_gpu, job->gpus ? howmany(job->cpus, job->gpus) : 0);
        layout.mib_per_gpu =
            MAX(layout.mib_per_gpu, job->gpus ? howmany(job->mem_mib, job->gpus) : 0);
    }
    site_named(&layout, FIRST_SITE);
    return layout;
}

const char *layout_first_site(const struct layout *layout)
{
    const struct layout_site *home = layout->sites.items;

    VEC_EACH (nodes, layout->nodes)
        if (nodes->site == home->name)
            return home->name;
    return home[layout->sites.len > 1].name;
}

/* A relative path starts in the folder of the cluster file. */
static bool read_site_rules(struct layout *layout, struct layout_site *site,
                            const char *cluster_path, struct error *error)
{
    int folder_length =
        *site->rules_path == '/' ? 0 : (int)(path_base(cluster_path) - cluster_path);
    const char *path =
        arena_printf(&layout->arena, "%.*s%s", folder_length, cluster_path, site->rules_path);
    struct config config;

    if (!config_load_for(path, (struct naming){site->name, layout_first_site(layout)}, &config,
                         error))
        return FAIL(error, "the rules of site %s: %s", site->name, error->text);
    site->rules = arena_copy(&layout->arena, &config.rules, sizeof(config.rules));
    return true;
}

bool layout_read(struct layout *layout, const char *path, struct error *error)
{
    if (!ini_file_read(
            path, (struct ini_reader){&(struct reading){layout, .keys = ""}, open_section, set},
            error))
        return false;

    uint64_t count = fill_in(layout);

    VEC_EACH (site, layout->sites)
        if (site->rules_path && !read_site_rules(layout, site, path, error))
            return false;
    return (count && count <= MOST_NODES && layout->sites.len <= MOST_SITES) ||
           FAIL(error,
                "%s must have from 1 to %d nodes, under headings like [node gpu], and up to %d "
                "sites",
                path, MOST_NODES, MOST_SITES);
}

bool layout_add_node(struct layout *layout, const char *gpus, struct error *error)
{
    bool added = declare_gpus(
        layout, add_nodes(layout, arena_printf(&layout->arena, "new%zu", layout->nodes.len + 1), 1),
        gpus, error);

    fill_in(layout);
    return added && (layout->nodes.items[layout->nodes.len - 1].inventory.n_gpus ||
                     FAIL(error, "that adds no GPU"));
}

static void assume_gpus(struct layout *layout, const char *model, double gpus)
{
    struct layout_nodes *nodes =
        add_nodes(layout, "gpu", (uint32_t)MIN(MAX(ceil(gpus / USUAL_NODE_GPUS), 1), MOST_NODES));
    struct error error;

    if (!declare_gpus(layout, nodes, arena_printf(&layout->arena, "%s:%d", model, USUAL_NODE_GPUS),
                      &error))
        declare_gpus(layout, nodes, arena_printf(&layout->arena, "a100:%d", USUAL_NODE_GPUS),
                     &error);
}

void layout_assume(struct layout *layout, const struct trace *trace)
{
    double gpu_seconds = 0, span_s = 1;
    const char *model = "";
    uint32_t widest = 1;

    VEC_EACH (job, trace->jobs) {
        gpu_seconds += job->fault ? 0 : job->run_s * job->gpus;
        span_s = MAX(span_s, job->arrival_s + job->run_s);
        widest = MAX(widest, MIN(job->cpus, NODE_MOST_CPUS));
        model = *model ? model : job->ran_on;
    }
    if (trace->has_gpus)
        assume_gpus(layout, model, gpu_seconds / span_s / ASSUMED_UTILIZATION);
    else
        add_nodes(layout, "node", 1)->inventory.cpus =
            trace->stated_cpus ? trace->stated_cpus : widest;
    fill_in(layout);
    if (trace->has_gpus || !trace->stated_cpus)
        log_line("without --cluster, it runs on %s", layout_describe(layout, &layout->arena));
}

struct layout layout_copy(const struct layout *layout)
{
    struct layout copy = {
        .cpus_per_gpu = layout->cpus_per_gpu, .mib_per_gpu = layout->mib_per_gpu, .is_copy = true};

    VEC_EACH (site, layout->sites)
        VEC_PUSH(copy.sites, *site);
    VEC_EACH (nodes, layout->nodes)
        VEC_PUSH(copy.nodes, *nodes);
    return copy;
}

void layout_free(struct layout *layout)
{
    VEC_EACH (site, layout->sites)
        if (site->rules && !layout->is_copy)
            rules_free(site->rules);
    VEC_FREE(layout->sites);
    VEC_FREE(layout->nodes);
    arena_free(&layout->arena);
}

const char *layout_first_model(const struct layout *layout)
{
    VEC_EACH (nodes, layout->nodes)
        if (nodes->inventory.n_gpus)
            return nodes->inventory.gpus[0]->model;
    return "";
}

void layout_mention_unknown_models(const struct layout *layout, const struct rules *rules)
{
    VEC_EACH (nodes, layout->nodes) {
        Gpu *const *gpus = nodes->inventory.gpus;

        for (size_t i = 0; i < nodes->inventory.n_gpus; i++)
            if ((!i || gpus[i]->model != gpus[i - 1]->model) &&
                !rules_knows_speed(rules, gpus[i]->model))
                log_line("warning: no speed is known for the model '%s', so it counts as half an "
                         "A100; [speed] in --config gives one",
                         gpus[i]->model);
    }
}

const char *layout_describe(const struct layout *layout, struct arena *arena)
{
    VEC(struct model_count {
        const char *model;
        uint64_t count;
    })
    models = {0};
    uint64_t node_count = 0, cpus = 0;
    const char *text = "";

    VEC_EACH (nodes, layout->nodes) {
        node_count += nodes->count;
        cpus += (uint64_t)nodes->count * nodes->inventory.cpus;
        for (size_t i = 0, at; i < nodes->inventory.n_gpus; i++) {
            for (at = 0; at < models.len &&
                         strcasecmp(models.items[at].model, nodes->inventory.gpus[i]->model) != 0;)
                at++;
            if (at == models.len)
                VEC_PUSH(models, (struct model_count){nodes->inventory.gpus[i]->model});
            models.items[at].count += nodes->count;
        }
    }
    VEC_EACH (each, models)
        text = arena_printf(arena, "%s%s%" PRIu64 " %s", text, *text ? ", " : "", each->count,
                            each->model);
    VEC_FREE(models);
    return arena_printf(arena, "%s in %" PRIu64 " node%s",
                        *text ? text
                              : arena_printf(arena, "%" PRIu64 " core%s", cpus, plural(cpus)),
                        node_count, plural(node_count));
}
