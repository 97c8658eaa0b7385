/* Who may connect: the users, workers and sites on file. */
#pragma once

#include "broker/db/db.h"
#include "store/internal.h"

/* NULL for an unknown key. */
Principal *member_by_transport_key(struct store *store, struct arena *arena, const uint8_t *key);
Principal *member_by_id(struct store *store, struct arena *arena, uint32_t id);
/* NULL for an unknown name. */
Principal *member_by_name(struct store *store, struct arena *arena, const char *site, Role role,
                          const char *name);
/* For NAME@SITE, or a NAME of the caller's site. */
Principal *member_by_typed_name(struct store *store, struct arena *arena, const Principal *caller,
                                Role role, const char *typed);
void member_save(struct store *store, const Principal *principal);
/* Also under its id and its name. */
void member_add(struct store *store, const Principal *member);

/* See proto/model/names.h. */
char *member_name(const Principal *member);
bool member_is_of_first_site(const Principal *member);
/* Whether a user, group or node of this full name is of the member's site. */
bool member_shares_site(const Principal *member, const char *full_name);
/* Whether its site has had a new key since it joined. */
bool member_is_stale(struct store *store, struct arena *arena, const Principal *member);
/* Whether a plain invitation may give its name to another key. A person's has their data. */
bool member_name_is_open(struct store *store, struct arena *arena, const Principal *member);
/* By itself, or with its site. */
bool member_is_revoked(struct store *store, struct arena *arena, const Principal *member);
/* Why it may no longer connect, or NULL. */
const char *member_deny_reason(struct store *store, struct arena *arena, const Principal *member);

/* Returns whether this is an invitation that is not revoked, used up or expired. */
bool invitation_is_usable(const Principal *principal, int64_t now_us);

bool site_exists(struct store *store, const char *name);
bool sites_exist(struct store *store, char *const *names, size_t count, struct error *error);
/* An empty record where there is no such site. */
SiteRecord *site_load(struct store *store, struct arena *arena, const char *name);
void site_save(struct store *store, const char *name, const SiteRecord *site);
