#include "broker/db/members.h"

#include <string.h>
#include <strings.h>

#include "base/log.h"
#include "base/text.h"
#include "proto/auth/move_notice.h"
#include "proto/model/names.h"
#include "store/broker_tables.h"

Principal *member_by_transport_key(struct store *store, struct arena *arena, const uint8_t *key)
{
    return store_load(store, TABLE_PRINCIPALS, key_of_bytes(key_blob(key)), arena,
                      &principal__descriptor);
}

Principal *member_by_id(struct store *store, struct arena *arena, uint32_t id)
{
    blob transport_key;

    if (!store_get(store, TABLE_MEMBERS, key_of_id(id), &transport_key))
        die("member %u is missing from the store; " BROKER_REMEDY, id);
    return member_by_transport_key(store, arena, transport_key.data);
}

static struct key names_prefix(const char *site, Role role)
{
    struct key key = key_of_text(role == ROLE__ROLE_WORKER ? "node" : "user");

    key_add_text(&key, site);
    return key;
}

static struct key name_key(const char *site, Role role, const char *name)
{
    struct key key = names_prefix(site, role);

    key_add_text(&key, name);
    return key;
}

struct scan member_scan_names(struct store *store, const char *site, Role role)
{
    return scan_prefix(store, TABLE_NAMES, names_prefix(site, role));
}

Principal *member_by_name(struct store *store, struct arena *arena, const char *site, Role role,
                          const char *name)
{
    blob transport_key;

    if (!text_is_name(name) || !text_is_name(site) ||
        !store_get(store, TABLE_NAMES, name_key(site, role, name), &transport_key))
        return NULL;
    return member_by_transport_key(store, arena, transport_key.data);
}

Principal *member_by_typed_name(struct store *store, struct arena *arena, const Principal *caller,
                                Role role, const char *typed)
{
    struct name_parts parts = name_split(typed);

    return member_by_name(store, arena, *parts.site ? parts.site : caller->site, role, parts.name);
}

bool member_filter_covers(struct store *store, const Principal *caller, const char *typed,
                          const char *site)
{
    struct name_parts parts = name_split(typed);

    if (*parts.site)
        return strcmp(parts.site, site) == 0;
    return strcmp(caller->site, site) == 0 || !text_is_name(parts.name) ||
           !store_has(store, TABLE_NAMES, name_key(caller->site, ROLE__ROLE_USER, parts.name));
}

void member_save(struct store *store, const Principal *principal)
{
    store_save(store, TABLE_PRINCIPALS, key_of_bytes(principal->claim->transport_key), principal);
}

void member_add(struct store *store, const Principal *member)
{
    const Claim *claim = member->claim;

    member_save(store, member);
    store_put(store, TABLE_MEMBERS, key_of_id(member->id), claim->transport_key);
    store_put(store, TABLE_NAMES, name_key(member->site, claim->role, claim->name),
              claim->transport_key);
}

bool member_is_of_first_site(const Principal *member)
{
    return !member->full_name || !*member->full_name;
}

char *member_name(const Principal *member)
{
    return member_is_of_first_site(member) ? member->claim->name : member->full_name;
}

bool member_shares_site(const Principal *member, const char *full_name)
{
    return strcasecmp(name_split(full_name).site,
                      member_is_of_first_site(member) ? "" : member->site) == 0;
}

bool member_is_stale(struct store *store, struct arena *arena, const Principal *member)
{
    return member->site_generation != site_load(store, arena, member->site)->generation;
}

bool member_name_is_open(struct store *store, struct arena *arena, const Principal *member)
{
    return member->claim->role == ROLE__ROLE_WORKER
               ? member->status != MEMBER_STATUS__MEMBER_STATUS_GOOD
               : !member->status && member_is_stale(store, arena, member);
}

bool member_is_revoked(struct store *store, struct arena *arena, const Principal *member)
{
    return member->status == MEMBER_STATUS__MEMBER_STATUS_REVOKED ||
           site_load(store, arena, member->site)->revoked;
}

MoveNotice *member_departure(const SiteRecord *site, const Principal *member)
{
    return member->status || member->site_generation < site->generation ? NULL : site->departure;
}

const char *member_deny_reason(struct store *store, struct arena *arena, const Principal *member)
{
    const SiteRecord *site = site_load(store, arena, member->site);

    if (member->status == MEMBER_STATUS__MEMBER_STATUS_REVOKED)
        return "this key was revoked; ask an operator for a new token";
    if (member->status != MEMBER_STATUS__MEMBER_STATUS_GOOD)
        return "this key was replaced by a newer one; ask an operator for a new token";
    if (member->claim->role == ROLE__ROLE_SITE)
        return NULL;

    const Move *move = move_notice_read(arena, member_departure(site, member));

    if (move)
        return arena_printf(arena,
                            "site %s has moved to the grid at %s; gpool 0.2.0 and later follow it "
                            "by themselves",
                            member->site, move->to->address);
    if (site->departure)
        return arena_printf(arena,
                            "site %s has a new key, and has moved to another grid; ask its "
                            "operator for a new token, and join from a new folder",
                            member->site);
    if (site->revoked)
        return arena_printf(arena, "site %s was revoked from the grid", member->site);
    if (member->site_generation != site->generation)
        return arena_printf(arena,
                            "site %s has a new key; ask its operator for a new token, and join "
                            "again from the same folder",
                            member->site);
    return NULL;
}

bool invitation_is_usable(const Principal *principal, int64_t now_us)
{
    return principal->claim->invitation && !principal->status &&
           principal->used < principal->claim->uses && principal->claim->expires_us > now_us;
}

const char *first_site_name(struct store *store, struct arena *arena)
{
    for (struct scan at = scan_from(store, TABLE_SITES, (struct key){0}); scan_next(&at);)
        if (!((SiteRecord *)scan_load(&at, arena, &site_record__descriptor))->is_invited)
            return arena_strdup(arena, (const char *)at.key.bytes);
    return NULL;
}

bool any_site_exists(struct store *store)
{
    struct scan scan = scan_from(store, TABLE_SITES, (struct key){0});

    return scan_next(&scan);
}

bool site_exists(struct store *store, const char *name)
{
    return text_is_name(name) && store_has(store, TABLE_SITES, key_of_text(name));
}

bool site_has_sealing_key(struct store *store, const char *name)
{
    return text_is_name(name) && store_has(store, TABLE_SEALING_KEYS, key_of_text(name));
}

bool sites_exist(struct store *store, char *const *names, size_t count, struct error *error)
{
    for (size_t i = 0; i < count; i++)
        if (!site_exists(store, names[i]))
            return FAIL(error, "the grid has no site '%s'; see 'gpool sites'", names[i]);
    return true;
}

SiteRecord *site_load(struct store *store, struct arena *arena, const char *name)
{
    SiteRecord *site =
        store_load(store, TABLE_SITES, key_of_text(name), arena, &site_record__descriptor);

    return site ? site : arena_copy(arena, &(SiteRecord)SITE_RECORD__INIT, sizeof(*site));
}

uint32_t site_move_count(struct arena *arena, const SiteRecord *site)
{
    const Move *move = move_notice_read(arena, site->arrival);

    return move ? move->to->move_count : 0;
}

void site_save(struct store *store, const char *name, const SiteRecord *site)
{
    store_save(store, TABLE_SITES, key_of_text(name), site);
}
