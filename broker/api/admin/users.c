/* Lists users, with the QoS and accounts that each may use. */
#include <string.h>

#include "broker/api/handlers.h"
#include "broker/config/name_index.h"
#include "broker/db/members.h"

enum {
    MENTIONS_PER_ROW = 16
};

struct site_index {
    const struct rules *rules;
    struct mentions mentions;
};

struct listing {
    const struct request *request;
    VEC(struct site_index) indexes; /* each is made when it is first needed */
};

static struct mentions index_of(struct listing *listing, const struct rules *rules)
{
    VEC_EACH (index, listing->indexes)
        if (index->rules == rules)
            return index->mentions;

    struct mentions mentions = name_index_make(listing->request->arena, rules);

    session_charge_rows(listing->request->session, mentions.len / MENTIONS_PER_ROW);
    VEC_PUSH(listing->indexes, (struct site_index){rules, mentions});
    return mentions;
}

/* The user's groups come first, so the first account is the one that pays by default. */
static void add_accounts(struct arena *arena, struct mentions index, UserInfo *info)
{
    struct mentions own = name_index_find(index, info->name);
    bool has_groups_name = false;

    info->accounts = ARENA_ARRAY(arena, char *, own.len + 1);
    for (size_t i = 0; i < own.len && own.items[i].group; i++) {
        const struct user_group *group = own.items[i].group;

        if (!i || group != own.items[i - 1].group)
            info->accounts[info->n_accounts++] = (char *)group->name;
        has_groups_name |= strcasecmp(group->name, info->name) == 0;
    }
    if (!has_groups_name)
        info->accounts[info->n_accounts++] = info->name;
    info->account = info->accounts[0];
}

/* The accounts have the names of the user and of their groups, which a QoS may list. */
static void add_qos(struct arena *arena, const struct rules *rules, struct mentions index,
                    UserInfo *info)
{
    bool is_listed[MOST_QOS] = {0};

    for (size_t i = 0; i < info->n_accounts; i++) {
        struct mentions found = name_index_find(index, info->accounts[i]);

        for (size_t k = found.len; k-- > 0 && found.items[k].qos;)
            is_listed[found.items[k].qos - rules->qos.items] = true;
    }
    info->qos = ARENA_ARRAY(arena, char *, rules->qos.len);
    VEC_EACH (qos, rules->qos)
        if (!*qos->users || is_listed[qos - rules->qos.items])
            info->qos[info->n_qos++] = (char *)qos->name;
}

static UserInfo *describe_at(struct listing *listing, const Principal *user, const char *site)
{
    const struct request *request = listing->request;
    const struct rules *rules = core_site_rules(request->broker->core, site);
    struct mentions index = index_of(listing, rules);
    ARENA_NEW(request->arena, UserInfo, info, USER_INFO__INIT);

    info->name = member_name(user);
    info->site = (char *)site;
    info->is_operator = user->claim->role == ROLE__ROLE_OPERATOR && strcmp(site, user->site) == 0;
    info->share = rules_share(core_rules(request->broker->core), info->name);
    add_accounts(request->arena, index, info);
    add_qos(request->arena, rules, index, info);
    session_charge_rows(request->session, info->n_accounts);
    return info;
}

static UserInfo *describe_user(struct listing *listing, const Principal *user)
{
    const struct request *request = listing->request;
    struct core *core = request->broker->core;
    UserInfo *info = describe_at(listing, user, user->site);
    VEC(UserInfo *) elsewhere = {0};
    const char *site;

    if (!request->message->list_users->with_lenders)
        return info;
    for (size_t i = 0; (site = core_site_name(core, i)); i++)
        if (strcmp(site, user->site) != 0 && core_site_lends_to(core, site, user->site))
            VEC_PUSH(elsewhere, describe_at(listing, user, site));
    info->at_lenders = ARENA_ARRAY(request->arena, UserInfo *, elsewhere.len);
    VEC_EACH (each, elsewhere)
        info->at_lenders[info->n_at_lenders++] = *each;
    VEC_FREE(elsewhere);
    return info;
}

/*
 * An operator gets the users of their own site, and an operator of the first site gets all users.
 * Anyone else gets only themselves.
 */
void handle_list_users(const struct request *request)
{
    struct broker *broker = request->broker;
    const Principal *caller = request->session->principal;
    struct key prefix = key_of_text("user");
    struct listing listing = {request};
    VEC(UserInfo *) found = {0};
    UserList list = USER_LIST__INIT;

    if (!member_is_of_first_site(caller))
        key_add_text(&prefix, caller->site);

    struct scan names = scan_prefix(broker->store, TABLE_NAMES, prefix);

    if (caller->claim->role != ROLE__ROLE_OPERATOR)
        VEC_PUSH(found, describe_user(&listing, caller));
    while (caller->claim->role == ROLE__ROLE_OPERATOR && scan_next(&names)) {
        const Principal *user =
            member_by_transport_key(broker->store, request->arena, names.value.data);

        session_charge_rows(request->session, 1);
        if (!member_is_revoked(broker->store, request->arena, user))
            VEC_PUSH(found, describe_user(&listing, user));
    }
    list.users = found.items;
    list.n_users = found.len;
    reply(request, MESSAGE_OF(USERS, users, &list));
    VEC_FREE(found);
    VEC_FREE(listing.indexes);
}
