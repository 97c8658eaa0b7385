#include "broker/core/fit/never_fits.h"

#include <inttypes.h>
#include <string.h>
#include <strings.h>

#include "base/buffer.h"
#include "base/parse/units.h"
#include "broker/core/fit/node_filter.h"
#include "broker/core/fit/site_causes.h"
#include "proto/model/job_spec.h"

static int64_t thousandths_met(int64_t have, int64_t need)
{
    return have >= need ? 1000 : 999 * have / need;
}

/*
 * Returns the group that has the largest part of what the job asks for, or NULL if there is none.
 */
static const struct gpu_group *nearest_group(const struct resource_request *request,
                                             bool only_accepted)
{
    const Resources *wanted = request->wanted;
    const struct gpu_group *nearest = NULL;
    int64_t best = 0;

    VEC_EACH (candidate, request->candidates) {
        TREE_EACH (group, &candidate->gpu_type->groups, struct gpu_group, in_gpu_type) {
            struct amount total = gpu_group_total(group);
            int64_t met = thousandths_met(whole_gpus(total.milligpus), wanted->gpus) +
                          thousandths_met(total.cpus, wanted->cpus) +
                          thousandths_met(total.mem_mib, (int64_t)wanted->mem_mib);

            if (!group->node->inventory->cpus)
                continue;
            if (only_accepted &&
                node_filter(&(struct fit_query){.request = request}, group) == OBSTACLE_RULED_OUT)
                continue;
            if (!nearest || met > best || (met == best && total.milligpus > nearest->milligpus)) {
                best = met;
                nearest = group;
            }
        }
    }
    return nearest;
}

static struct error type_label(const struct gpu_type *gpu_type)
{
    uint64_t mib = gpu_advertised_mib(gpu_type->model.words, gpu_type->nominal_mib);
    struct error label;

    error_set(&label, "%s (%s)", gpu_type->model.words,
              mib ? format_size(mib).text : "memory unknown");
    return label;
}

/* Lists the GPU types at the job's sites. Returns whether those sites have any node. */
static bool list_types(const struct cluster *cluster, const struct resource_request *request,
                       struct buffer *types)
{
    bool has_nodes = false;

    VEC_EACH (gpu_type, cluster->gpu_types) {
        if (!gpu_type_has_hardware(*gpu_type) || !request_allows_site(request, (*gpu_type)->site))
            continue;
        has_nodes = true;
        if ((*gpu_type)->kind == GPU_TYPE_GPUS &&
            !strstr(buffer_text(types), type_label(*gpu_type).text))
            buffer_printf(types, "%s%s", types->len ? ", " : "", type_label(*gpu_type).text);
    }
    return has_nodes;
}

static void explain_missing_type(const struct cluster *cluster,
                                 const struct resource_request *request, struct error *error)
{
    const Resources *wanted = request->wanted;
    struct buffer asked = {0}, present = {0};

    if (*wanted->gpu_model)
        buffer_printf(&asked, " of model '%s'", wanted->gpu_model);
    if (*wanted->partition)
        buffer_printf(&asked, " in partition '%s'", wanted->partition);
    if (wanted->gpu_mem_mib)
        buffer_printf(&asked, " with %s of memory", format_size(wanted->gpu_mem_mib).text);
    if (!list_types(cluster, request, &present))
        error_set(error, "the grid has no worker that can be used");
    else if (present.len)
        error_set(error, "no node has a GPU%s; the grid's GPUs are %s", buffer_text(&asked),
                  present.data);
    else
        error_set(error,
                  "no node has a usable GPU; submit the job without -G, or see 'gpool nodes'");
    buffer_free(&asked);
    buffer_free(&present);
}

/* Explains that the job's sites have no suitable node, in a grid that has other sites too. */
static void explain_sites(const struct cluster *cluster, const struct resource_request *request,
                          struct error *error)
{
    const Reach *reach = request->reach;
    struct buffer present = {0};
    bool has_nodes = list_types(cluster, request, &present);

    error_set(error, "site %s%s has %s%s%s%s", reach->sites[0],
              reach->n_sites > 1 ? ", like the others that the job names," : "",
              has_nodes ? "no node of the kind that this job asks for" : "no worker yet",
              present.len ? " (its GPUs are " : "", buffer_text(&present), present.len ? ")" : "");
    buffer_free(&present);
}

static void explain_node_options(const Resources *wanted, struct error *error)
{
    const char *const options[][2] = {{"nodelist", wanted->nodes},
                                      {"exclude", wanted->excluded_nodes},
                                      {"constraint", wanted->constraint}};
    const char *joint = "";

    error_set(error, "every node that could run this job is ruled out by");
    for (size_t i = 0; i < ARRAY_LEN(options); i++) {
        if (!*options[i][1])
            continue;
        error_set(error, "%s%s --%s '%.160s'", error->text, joint, options[i][0], options[i][1]);
        joint = " or";
    }
    error_set(
        error, "%s; %s", error->text,
        *wanted->constraint
            ? "a constraint can name a GPU model from 'gpool gpus' or an alias from 'gpool rules'"
            : "see 'gpool nodes'");
}

/* `rules` are those of the request's one site, or else have no partitions. */
static void explain(const struct cluster *cluster, const struct rules *rules,
                    const struct resource_request *request, struct error *error)
{
    const Resources *wanted = request->wanted;
    const struct gpu_group *nearest = nearest_group(request, true);
    struct buffer asked = {0}, offered = {0};
    bool is_confined = request->reach->n_sites && cluster->sites.all.len > 1;
    bool is_unknown_partition = *wanted->partition && !rules_partition(rules, wanted->partition) &&
                                !rules_alias(rules, ALIAS_PARTITION, wanted->partition) &&
                                strcasecmp(wanted->partition, ANY_PARTITION) != 0;

    if (!nearest && nearest_group(request, false)) {
        explain_node_options(wanted, error);
        return;
    }
    if (!nearest && request->obstacle) {
        error_set(error, "%s", request->obstacle);
        return;
    }
    if (!nearest && is_unknown_partition && rules->partitions.len) {
        error_set(error, "there is no partition '%s' with a node for this job; the partitions are",
                  wanted->partition);
        VEC_EACH (partition, rules->partitions)
            error_set(error, "%s%s %s", error->text,
                      partition == rules->partitions.items ? "" : ",", partition->name);
        return;
    }
    if (!nearest && is_confined) {
        explain_sites(cluster, request, error);
        return;
    }
    if (!nearest) {
        explain_missing_type(cluster, request, error);
        if (is_unknown_partition)
            error_set(
                error,
                "%s; if your scripts need that partition name, an operator can make it an alias",
                error->text);
        return;
    }

    struct amount total = gpu_group_total(nearest);

    if (wanted->gpus) {
        buffer_printf(&asked, ", %u GPU%s", wanted->gpus, plural(wanted->gpus));
        buffer_printf(&offered, "%" PRId64 " GPU%s (%s), ", whole_gpus(total.milligpus),
                      plural((uint64_t)whole_gpus(total.milligpus)),
                      nearest->gpu_type->model.words);
    }
    if (wanted->cpus)
        buffer_printf(&asked, "%s%u core%s", asked.len && !wanted->mem_mib ? " and " : ", ",
                      wanted->cpus, plural(wanted->cpus));
    if (wanted->mem_mib)
        buffer_printf(&asked, "%s%s of memory", asked.len ? " and " : ", ",
                      format_size(wanted->mem_mib).text);
    error_set(
        error,
        "no node that this job can use%s has %s (a job runs on one node); the closest is %s, with "
        "%s%" PRId64 " core%s and %s of memory",
        is_confined ? " at its site" : "", asked.len ? asked.data + 2 : "enough room",
        site_spells(request->origin, nearest->node->name).text, buffer_text(&offered), total.cpus,
        plural((uint64_t)total.cpus), format_size((uint64_t)total.mem_mib).text);
    for (size_t i = 0; wanted->gpus && i < nearest->node->inventory->n_gpus; i++)
        if (!nearest->node->devices[i].group)
            error_set(error, "%s; its GPU %zu is faulty just now", error->text, i);
    buffer_free(&asked);
    buffer_free(&offered);
}

void never_fits_explain_at(struct request_table *requests, const struct resource_request *request,
                           const struct site *site, struct error *error)
{
    struct resource_request *there = request_at_site(requests, request, site->name);

    request_resolve(requests, there);
    explain(requests->cluster, site->rules, there, error);
    request_release(requests, there);
}

void never_fits_explain(struct request_table *requests, const struct resource_request *request,
                        struct error *error)
{
    const struct sites *sites = &requests->cluster->sites;
    struct site_causes causes = {0};
    bool depends_on_rules = false;

    VEC_EACH (site, sites->all)
        depends_on_rules |=
            request_allows_site(request, *site) &&
            (request->obstacle || (*request->wanted->partition && ((*site)->rules->partitions.len ||
                                                                   (*site)->rules->aliases.len)));
    if (!depends_on_rules) {
        explain(requests->cluster, &rules_none, request, error);
        return;
    }
    VEC_EACH (site, sites->all) {
        if (!request_allows_site(request, *site))
            continue;
        never_fits_explain_at(requests, request, *site, error);
        site_causes_add(&causes, *site, error->text);
    }
    site_causes_finish(&causes, sites, error);
}
