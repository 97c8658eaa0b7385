/* Lists users, with the QoS and accounts that each may use. */
#include <unistd.h>

#include "broker/api/handlers.h"
#include "broker/db/members.h"

static UserInfo *describe_user(struct core *core, struct arena *arena, const Principal *user)
{
    const struct rules *rules = core_rules(core);
    ARENA_NEW(arena, UserInfo, info, USER_INFO__INIT);

    info->name = member_name(user);
    info->is_operator = user->claim->role == ROLE__ROLE_OPERATOR;
    info->share = rules_share(rules, info->name);
    info->account = (char *)rules_account(rules, info->name, "");
    info->qos = ARENA_ARRAY(arena, char *, rules->qos.len);
    VEC_EACH (qos, rules->qos)
        if (!*qos->users || rules_list_admits(rules, qos->users, info->name))
            info->qos[info->n_qos++] = (char *)qos->name;
    info->accounts = ARENA_ARRAY(arena, char *, rules->groups.len + 1);
    VEC_EACH (group, rules->groups)
        if (rules_account(rules, info->name, group->name) == group->name)
            info->accounts[info->n_accounts++] = (char *)group->name;
    if (!rules_group(rules, info->name))
        info->accounts[info->n_accounts++] = info->name;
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
        VEC_PUSH(found, describe_user(broker->core, request->arena, caller));
    while (caller->claim->role == ROLE__ROLE_OPERATOR && scan_next(&names)) {
        const Principal *user =
            member_by_transport_key(broker->store, request->arena, names.value.data);

        session_charge_rows(request->session, 1);
        if (!member_is_revoked(broker->store, request->arena, user))
            VEC_PUSH(found, describe_user(broker->core, request->arena, user));
    }
    list.users = found.items;
    list.n_users = found.len;
    reply(request, MESSAGE_OF(USERS, users, &list));
    VEC_FREE(found);
}
