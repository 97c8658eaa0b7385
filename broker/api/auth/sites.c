/* Takes a new site policy from a site's operator, and lists the sites. */
#include <string.h>

#include "broker/api/handlers.h"
#include "broker/service/sealing_keys.h"
#include "broker/service/site_policies.h"
#include "proto/auth/site_policy.h"
#include "store/broker_tables.h"

void handle_site_policy(const struct request *request)
{
    const Principal *sender = request->session->principal;
    const KeyChange *change = request->message->key_change;
    Refusal refusal = REFUSAL__INIT;
    struct error error;

    session_charge_rows(request->session,
                        site_policy_read(request->arena, request->message->site_policy)->n_revoked +
                            (change ? change->n_grants : 0));
    if (!key_change_check_from(request->broker, change, sender, &refusal)) {
        refuse_with(request, &refusal);
    } else if (site_policy_take(request->broker, request->session, request->message->site_policy,
                                &error)) {
        key_change_apply(request->broker, sender->site, change);
        reply_done(request, 1, "");
    } else {
        refuse(request, "%s", error.text);
    }
}

static SiteInfo *describe_site(struct core *core, struct arena *arena, struct scan *at)
{
    ARENA_NEW(arena, SiteInfo, info, SITE_INFO__INIT);

    core_describe_site(core, (const char *)at->key.bytes, info);
    info->record = scan_load(at, arena, &site_record__descriptor);
    return info;
}

void handle_list_sites(const struct request *request)
{
    struct broker *broker = request->broker;
    SiteList list = SITE_LIST__INIT;
    VEC(SiteInfo *) sites = {0};

    /* A site that is out of the grid sees only itself; see departure_admits. */
    for (struct scan at = scan_from(broker->store, TABLE_SITES, (struct key){0}); scan_next(&at);)
        if (!request->session->deny_reason ||
            strcmp((const char *)at.key.bytes, request->session->principal->site) == 0)
            VEC_PUSH(sites, describe_site(broker->core, request->arena, &at));
    list.sites = sites.items;
    list.n_sites = sites.len;
    session_charge_rows(request->session,
                        site_list__get_packed_size(&list) / ROW_BYTES +
                            sites.len * core_totals(broker->core).nodes / REQUEST_ROWS);
    reply(request, MESSAGE_OF(SITES, sites, &list));
    VEC_FREE(sites);
}
