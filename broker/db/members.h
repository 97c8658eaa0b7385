/*
 * The users, workers, invitations and sites that are in the store, and which of them may connect.
 */
#pragma once

#include "broker/db/db.h"

/* Returns NULL for an unknown key. */
Principal *member_by_transport_key(struct store *store, struct arena *arena, const uint8_t *key);
/* Exits if there is no such member, since ids come only from the store itself. */
Principal *member_by_id(struct store *store, struct arena *arena, uint32_t id);
/* Returns NULL for an unknown name. */
Principal *member_by_name(struct store *store, struct arena *arena, const char *site, Role role,
                          const char *name);
/* Scans the names of the site's people, or of its workers. Each value is a transport key. */
struct scan member_scan_names(struct store *store, const char *site, Role role);
/* Looks up NAME@SITE, or a plain NAME at the caller's site. Returns NULL if there is none. */
Principal *member_by_typed_name(struct store *store, struct arena *arena, const Principal *caller,
                                Role role, const char *typed);
/*
 * Returns whether a listing for this typed user covers the users of that name at `site`. A plain
 * name means the caller's site, or every site if the caller's has no such user.
 */
bool member_filter_covers(struct store *store, const Principal *caller, const char *typed,
                          const char *site);
void member_save(struct store *store, const Principal *principal);
/* Saves a new member, and indexes it by its id and by its name. */
void member_add(struct store *store, const Principal *member);

/*
 * Returns NAME for a member of the first site, and NAME@SITE for others; see proto/model/names.h.
 */
char *member_name(const Principal *member);
bool member_is_of_first_site(const Principal *member);
/* Returns whether the user, group or node with this full name belongs to the member's site. */
bool member_shares_site(const Principal *member, const char *full_name);
/* Returns whether the member's site has had a new key since the member joined. */
bool member_is_stale(struct store *store, struct arena *arena, const Principal *member);
/*
 * Returns whether an invitation without --replace may give the member's name to another key. That
 * is stricter for a person than for a worker, since a person's jobs and files go with the name.
 */
bool member_name_is_open(struct store *store, struct arena *arena, const Principal *member);
/* Returns whether the member or its whole site has been revoked. */
bool member_is_revoked(struct store *store, struct arena *arena, const Principal *member);
/* Returns the notice that the member must follow, or NULL unless its site has left the grid. */
MoveNotice *member_departure(const SiteRecord *site, const Principal *member);
/* Returns why the member may no longer connect, or NULL if it may. */
const char *member_deny_reason(struct store *store, struct arena *arena, const Principal *member);

/* Returns whether this is an invitation that is not revoked, used up or expired. */
bool invitation_is_usable(const Principal *principal, int64_t now_us);

/* Returns NULL before the first site has been founded. */
const char *first_site_name(struct store *store, struct arena *arena);
bool any_site_exists(struct store *store);
bool site_exists(struct store *store, const char *name);
bool site_has_sealing_key(struct store *store, const char *name);
/* Fails with an error that names the first site which does not exist. */
bool sites_exist(struct store *store, char *const *names, size_t count, struct error *error);
/* Returns an empty record if there is no such site. */
SiteRecord *site_load(struct store *store, struct arena *arena, const char *name);
/* Returns how many times the site had moved once it came here; see Grid. */
uint32_t site_move_count(struct arena *arena, const SiteRecord *site);
void site_save(struct store *store, const char *name, const SiteRecord *site);
