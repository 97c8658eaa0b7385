/* Takes a new site policy from a site's operator, and lists the sites. */
#include "broker/api/handlers.h"
#include "broker/service/site_policies.h"
#include "proto/auth/site_policy.h"
#include "store/broker_tables.h"

void handle_site_policy(const struct request *request)
{
    struct error error;

    session_charge_rows(request->session,
                        site_policy_read(request->arena, request->message->site_policy)->n_revoked);
    if (site_policy_take(request->broker, request->session, request->message->site_policy, &error))
        reply_done(request, 1, "");
    else
        refuse(request, "%s", error.text);
}

static SiteInfo *describe_site(struct broker *broker, struct scan *at)
{
    ARENA_NEW(&broker->arena, SiteInfo, info, SITE_INFO__INIT);
    const struct site *site = sites_get(&broker->core.cluster.sites, (const char *)at->key.bytes);

    info->name = (char *)site->name;
    info->record = scan_load(at, &broker->arena, &site_record__descriptor);
    info->round_trip_us = (uint32_t)site->round_trip_us;
    info->bytes_per_s = (uint64_t)site->bytes_per_s;
    TREE_EACH (node, &broker->core.cluster.nodes, struct node, in_cluster) {
        info->nodes += node->site == site && !node->record->revoked;
        info->gpus += node->site == site ? (uint32_t)node->inventory->n_gpus : 0;
    }
    return info;
}

void handle_list_sites(const struct request *request)
{
    struct broker *broker = request->broker;
    SiteList list = SITE_LIST__INIT;
    VEC(SiteInfo *) sites = {0};

    for (struct scan at = scan_from(broker->store, TABLE_SITES, (struct key){0}); scan_next(&at);)
        VEC_PUSH(sites, describe_site(broker, &at));
    list.sites = sites.items;
    list.n_sites = sites.len;
    session_charge_rows(request->session,
                        site_list__get_packed_size(&list) / ROW_BYTES +
                            sites.len * tree_size(&broker->core.cluster.nodes) / REQUEST_ROWS);
    reply(request, MESSAGE_OF(SITES, sites, &list));
    VEC_FREE(sites);
}
