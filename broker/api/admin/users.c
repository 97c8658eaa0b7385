/* Lists users, with the QoS and accounts that each may use. */
#include <string.h>

#include "base/lists.h"
#include "broker/api/handlers.h"
#include "broker/db/members.h"

/* Whether the QoS is for everyone, or lists one of the names that the user can charge. */
static bool may_use(const struct qos *qos, const UserInfo *user)
{
    bool is_listed = !*qos->users;

    for (size_t i = 0; !is_listed && i < user->n_accounts; i++)
        is_listed = list_has(qos->users, user->accounts[i]);
    return is_listed;
}

static UserInfo *describe_at(const struct request *request, const Principal *user, const char *site)
{
    const struct rules *rules = core_site_rules(request->broker->core, site);
    struct arena *arena = request->arena;
    VEC(char *) accounts = {0};
    size_t bytes_read = 0;
    ARENA_NEW(arena, UserInfo, info, USER_INFO__INIT);

    info->name = member_name(user);
    info->site = (char *)site;
    info->is_operator = user->claim->role == ROLE__ROLE_OPERATOR && strcmp(site, user->site) == 0;
    info->share = rules_share(core_rules(request->broker->core), info->name);
    VEC_EACH (group, rules->groups) {
        if (strcasecmp(group->name, info->name) == 0 || list_has(group->members, info->name))
            VEC_PUSH(accounts, (char *)group->name);
        bytes_read += strlen(group->members);
    }
    if (!rules_group(rules, info->name))
        VEC_PUSH(accounts, info->name);
    info->accounts = arena_copy(arena, (void *)accounts.items, accounts.len * sizeof(char *));
    info->n_accounts = accounts.len;
    info->account = info->accounts[0];
    VEC_FREE(accounts);
    info->qos = ARENA_ARRAY(arena, char *, rules->qos.len);
    VEC_EACH (qos, rules->qos)
        if (may_use(qos, info))
            info->qos[info->n_qos++] = (char *)qos->name;
    session_charge_rows(request->session, 1 + bytes_read / ROW_BYTES);
    return info;
}

static UserInfo *describe_user(const struct request *request, const Principal *user)
{
    struct core *core = request->broker->core;
    UserInfo *info = describe_at(request, user, user->site);
    VEC(UserInfo *) elsewhere = {0};
    const char *site;

    for (size_t i = 0;
         request->message->list_users->with_lenders && (site = core_site_name(core, i)); i++)
        if (strcmp(site, user->site) != 0 && core_site_lends_to(core, site, user->site))
            VEC_PUSH(elsewhere, describe_at(request, user, site));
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
    VEC(UserInfo *) found = {0};
    UserList list = USER_LIST__INIT;

    if (!member_is_of_first_site(caller))
        key_add_text(&prefix, caller->site);

    struct scan names = scan_prefix(broker->store, TABLE_NAMES, prefix);

    if (caller->claim->role != ROLE__ROLE_OPERATOR)
        VEC_PUSH(found, describe_user(request, caller));
    while (caller->claim->role == ROLE__ROLE_OPERATOR && scan_next(&names)) {
        const Principal *user =
            member_by_transport_key(broker->store, request->arena, names.value.data);

        session_charge_rows(request->session, 1);
        if (!member_is_revoked(broker->store, request->arena, user))
            VEC_PUSH(found, describe_user(request, user));
    }
    list.users = found.items;
    list.n_users = found.len;
    reply(request, MESSAGE_OF(USERS, users, &list));
    VEC_FREE(found);
}
