#include "broker/core/model/membership.h"

#include <strings.h>

static void read_rules(struct membership *membership, const char *user)
{
    const struct rules *rules = membership->site->rules;

    membership->rules_version = membership->site->rules_version;
    membership->groups.len = 0;
    membership->closed_qos = 0;
    VEC_EACH (group, rules->groups)
        if (group_has_member(group, user))
            VEC_PUSH(membership->groups, (struct user_group){group->name, user});
    VEC_EACH (qos, rules->qos)
        if (*qos->users && !groups_list_admits(&membership->groups, qos->users, user))
            membership->closed_qos |= UINT32_C(1) << (qos - rules->qos.items);
}

/* Only the cache changes, so callers may have a user that is const. */
static const struct membership *membership_at(const struct user *user, const struct site *site)
{
    struct user *owner = (struct user *)user;
    size_t at = 0;

    while (at < owner->memberships.len && owner->memberships.items[at].site != site)
        at++;
    if (at == owner->memberships.len)
        VEC_PUSH(owner->memberships, (struct membership){site, UINT64_MAX});

    struct membership *membership = &owner->memberships.items[at];

    if (membership->rules_version != site->rules_version)
        read_rules(membership, user->name);
    return membership;
}

bool user_is_listed(const struct user *user, const struct site *site, const char *list)
{
    return groups_list_admits(&membership_at(user, site)->groups, list, user->name);
}

bool user_may_use_qos(const struct user *user, struct site_qos where)
{
    return !*where.qos->users || !(membership_at(user, where.site)->closed_qos >>
                                       (where.qos - where.site->rules->qos.items) &
                                   1);
}

const char *user_named_account(const struct user *user, const struct site *site, const char *name)
{
    const user_groups *groups = &membership_at(user, site)->groups;
    struct name_parts typed = name_split(name), own = name_split(user->name);
    const char *named_site = *typed.site ? typed.site : own.site;

    /* The account that the user would write in this way comes before others of its plain name. */
    if (*named_site && *site->first_site) {
        struct name_text full = name_to_grid(typed.name, named_site, site->first_site);
        const char *account = groups_named_account(groups, user->name, full.text);

        if (account && strcasecmp(account, full.text) == 0)
            return account;
    }
    return groups_named_account(groups, user->name, name);
}

const char *user_account(const struct user *user, const struct site *site, const char *named)
{
    const char *chosen = *named ? user_named_account(user, site, named) : NULL;

    return chosen ? chosen : groups_account(&membership_at(user, site)->groups, user->name, "");
}

void user_free_memberships(struct user *user)
{
    VEC_EACH (membership, user->memberships)
        VEC_FREE(membership->groups);
    VEC_FREE(user->memberships);
}
