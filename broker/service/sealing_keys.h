/*
 * The broker keeps the signed public half of each site's sealing key, and each member's grant. It
 * passes both on, and keeps jobs away from a worker that lacks its site's key.
 */
#pragma once

#include "broker/service/broker.h"

/* Returns an empty record if the site has no key. */
SealingKeyRecord *sealing_key_load(struct store *store, struct arena *arena, const char *site);
/* Describes a site's key. */
SiteKeyInfo *sealing_keys_describe(struct broker *broker, const char *site, bool with_policy);
/* Returns the key of the principal's site, and its grant. */
SiteKeys *sealing_keys_of(struct broker *broker, const Principal *principal);
/* Forgets the key of a site that is being founded, or whose own key is being replaced. */
void sealing_keys_reset(struct broker *broker, const char *name, SiteRecord *site);
/* Call it when an operator, a worker or an invitation has been added to a site. */
void sealing_keys_note_holder(struct broker *broker, const char *site);

/*
 * Checks a change, which may be NULL, from the member with this claim. `record` and `site_key` are
 * as they will be when it is applied. On failure it fills in the refusal.
 */
bool key_change_check(struct broker *broker, const KeyChange *change, const Claim *sender,
                      const SealingKeyRecord *record, blob site_key, Refusal *refusal);
/* Like key_change_check, for a member of a site that exists. */
bool key_change_check_from(struct broker *broker, const KeyChange *change, const Principal *sender,
                           Refusal *refusal);
/* Saves a checked change, and tells the site's workers. It skips grants for those who have left. */
void key_change_apply(struct broker *broker, const char *site, const KeyChange *change);

/* Takes what a member's report, which may be NULL, adds to the store. */
void sealing_keys_take_report(struct broker *broker, struct session *session,
                              const KeyReport *report);
/* Returns why a registered worker can be given no job, or "" if it has its site's key. */
const char *sealing_keys_fault(const struct session *worker);
