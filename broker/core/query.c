/* Questions about the grid as a whole, and about its users, nodes, sites and accounts. */
#include "broker/core/query.h"

#include <string.h>
#include <utlist.h>

#include "broker/core/fit/accounts.h"
#include "broker/core/model/membership.h"
#include "broker/core/queue/policy.h"
#include "broker/core/search/search.h"

struct core_totals core_totals(const struct core *core)
{
    return (struct core_totals){.unfinished = core->unfinished,
                                .running = core->queue.running,
                                .passes = core->passes,
                                .epoch = core->epoch,
                                .first_job_id = core->first_job_id,
                                .nodes = tree_size(&core->cluster.nodes),
                                .unreconciled_nodes = core->unreconciled_nodes,
                                .users = tree_size(&core->queue.users)};
}

const struct rules *core_rules(const struct core *core)
{
    return core->rules;
}

const struct rules *core_site_rules(const struct core *core, const char *site_name)
{
    const struct site *site = sites_find(&core->cluster.sites, site_name);

    return site ? site->rules : &rules_none;
}

const char *core_rules_warning(const struct core *core, const char *site_name, struct arena *arena)
{
    const struct site *site = sites_find(&core->cluster.sites, site_name);

    if (!site)
        return "";

    const struct rules *rules = site->rules;
    const struct amount *totals = site->partition_totals;

    TREE_EACH (node, &core->cluster.nodes, struct node, in_cluster)
        for (size_t i = 0;
             node->site == site && rules->partitions.len && i < node->inventory->n_gpus; i++)
            if (!node->devices[i].partitions)
                return arena_printf(arena,
                                    "node %s has a GPU (%s) that is in no partition, and so has no "
                                    "price or time limit",
                                    site_spells(site, node->name).text,
                                    node->devices[i].gpu->model);
    for (size_t i = 0; i < rules->partitions.len; i++)
        if (rules->partitions.items[i].price && !rules->partitions.items[i].cpus_per_gpu &&
            totals[i].cpus && !totals[i].milligpus)
            return arena_printf(arena,
                                "partition %s has no GPUs, so it charges nothing; with "
                                "cpus_per_gpu = 1 its price is for each core",
                                rules->partitions.items[i].name);
    return rules->qos.len && !rules_qos(rules, rules->default_qos)
               ? "there is no default_qos, so a job without --qos is under no limit"
               : "";
}

uint32_t core_partition_gpus(const struct core *core, const char *site_name, size_t index)
{
    const struct site *site = sites_find(&core->cluster.sites, site_name);

    return site ? (uint32_t)whole_gpus(site->partition_totals[index].milligpus) : 0;
}

struct rule_kinds core_rule_kinds(const struct core *core, char *const *sites, size_t site_count)
{
    return sites_rule_kinds(&core->cluster.sites, sites, site_count);
}

bool rules_set_policy(struct rules *rules, const char *name)
{
    const struct policy *policy = policy_named(name);

    if (policy)
        rules->policy = policy;
    return policy != NULL;
}

bool rules_set_placement(struct rules *rules, const char *name)
{
    const struct placement *placement = placement_named(name);

    if (placement)
        rules->placement = placement;
    return placement != NULL;
}

const char *rules_policy_names(void)
{
    return policy_names();
}

const char *rules_placement_names(void)
{
    return placement_names();
}

const char *rules_policy_name(const struct rules *rules)
{
    return rules->policy->name;
}

const char *rules_placement_name(const struct rules *rules)
{
    return rules->placement->name;
}

const char *rules_policy_order(const struct rules *rules)
{
    return rules->policy->order;
}

const struct user *core_user(struct core *core, uint32_t id)
{
    return queue_user(&core->queue, id);
}

const struct node *core_node(const struct core *core, uint32_t id)
{
    return cluster_node(&core->cluster, id);
}

const struct node *core_node_after(const struct core *core, const struct node *node)
{
    return TREE_ITEM(node ? tree_next(&node->in_cluster) : tree_first(&core->cluster.nodes),
                     struct node, in_cluster);
}

bool core_node_may_serve(struct core *core, uint32_t node_id, uint32_t user_id, const char *name,
                         const char *site)
{
    const struct node *node = cluster_node(&core->cluster, node_id);
    const struct site *origin = sites_get(&core->cluster.sites, site);
    const struct loan *loan = site_loan(node->site, origin);

    return node->site == origin ||
           (loan && loan_covers_node(loan->terms, node->name) &&
            loan_covers_user(loan->terms, name) &&
            (loan->terms->with_local || !core_user(core, user_id)->is_local));
}

const char *core_site_name(const struct core *core, size_t index)
{
    const struct sites *sites = &core->cluster.sites;

    return index < sites->all.len ? sites->all.items[index]->name : NULL;
}

bool core_site_lends_to(struct core *core, const char *lender, const char *borrower)
{
    struct sites *sites = &core->cluster.sites;

    return site_loan(sites_get(sites, lender), sites_get(sites, borrower)) != NULL;
}

void core_describe_site(struct core *core, const char *name, SiteInfo *info)
{
    const struct site *site = sites_get(&core->cluster.sites, name);

    info->name = (char *)site->name;
    info->round_trip_us = (uint32_t)site->round_trip_us;
    info->bytes_per_s = (uint64_t)site->bytes_per_s;
    TREE_EACH (node, &core->cluster.nodes, struct node, in_cluster) {
        if (node->site != site)
            continue;
        info->nodes += !node->record->revoked;
        info->gpus += (uint32_t)node->inventory->n_gpus;
    }
}

size_t core_reservation_count(const struct core *core)
{
    return core->reservations.len;
}

const Reservation *core_reservation(const struct core *core, size_t index)
{
    return core->reservations.items[index].terms;
}

uint64_t core_count_overlapping_jobs(const struct core *core, const Reservation *reservation)
{
    const struct allocation *allocation;
    uint64_t count = 0;

    for (size_t i = 0; i < reservation->n_nodes; i++)
        DL_FOREACH (core_node(core, reservation->nodes[i]->node_id)->allocations, allocation)
            count += allocation->run->limit_us > reservation->start_us &&
                     !user_is_listed(allocation->run->job->submission->user, allocation->node->site,
                                     reservation->users);
    return count;
}

Balance **core_balances(const struct core *core, int64_t now_us, struct arena *arena, size_t *count)
{
    Balance **balances = ARENA_ARRAY(arena, Balance *, tree_size(&core->accounts));

    *count = 0;
    TREE_EACH (account, &core->accounts, struct billing_account, in_core) {
        ARENA_NEW(arena, Balance, balance, BALANCE__INIT);

        balance->site = (char *)account->site->name;
        balance->account = account->name;
        balance->amount = account->balance;
        balance->accruing = billing_account_accruing(account, now_us);
        balances[(*count)++] = balance;
    }
    return balances;
}
