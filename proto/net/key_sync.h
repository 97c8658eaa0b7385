/*
 * How a member learns its site's sealing key from the broker, and gets its grant. The broker can
 * hold a new version back, but can neither make one up nor make the member return to an older one.
 */
#pragma once

#include "proto/auth/member.h"
#include "proto/net/connection.h"

/*
 * Returns the key set of all that a site has revoked, by the policy in `site`. For the member's own
 * site, the policy that is kept in `folder` counts too, and is brought up to date. Pass NULL as
 * `folder`, here or below, to leave the folder alone.
 */
blob site_revoked_keys(const struct member *member, struct arena *arena, const char *folder,
                       blob site_key, const SignedSitePolicy *offered);
/* Returns the statement, or NULL unless it is signed by someone whom `kept` and `revoked` allow. */
const SealingKey *sealing_key_check(struct arena *arena, const SignedSealingKey *offered,
                                    blob site_key, const SealingKey *kept, blob revoked,
                                    struct error *error);
/*
 * Returns the statement to seal to: the broker's, or the kept one if that is later. Either may be
 * NULL. Returns NULL, with an error that says what to do, if there is none that can be trusted.
 */
const SignedSealingKey *sealing_key_choose(struct arena *arena, const Claim *site,
                                           const SignedSealingKey *kept,
                                           const SignedSealingKey *offered, blob revoked,
                                           struct error *error);

/*
 * Takes a new statement and the grant for `holder` into the member's memory. It fails as
 * sealing_key_choose does, but takes what secrets it can even then.
 */
bool member_take_keys(struct member *member, const char *folder, const SiteKeys *sent,
                      const struct keys *holder, struct error *error);
/* Writes the member's statement and keyring to its folder, if they have changed. */
bool member_save_keys(const struct member *member, const char *folder, struct error *error);
/* Says what the member holds, to a broker whose newest version is `announced`, which may be empty.
 */
KeyReport *member_key_report(const struct member *member, struct arena *arena, blob announced);

/* Sends the query on a connection that is up, and returns the reply, or NULL on failure. */
const SiteKeys *keys_ask(struct connection *connection, struct arena *arena, KeyQuery *query,
                         struct error *error);
/*
 * Brings a user's or operator's keyring up to date, if the Welcome shows that it is not. A failure
 * is left for whatever needs the keys to report.
 */
void member_sync_keys(struct member *member, const char *folder, struct connection *connection,
                      const Welcome *welcome);
