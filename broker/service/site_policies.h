/*
 * A site policy is a site's signed list of its loans and its revoked keys. The broker keeps the
 * newest of each site, acts on it, and passes it on to that site's workers.
 */
#pragma once

#include "broker/service/broker.h"

/* Checks a new policy of the sender's site, and then saves and applies it. */
bool site_policy_take(struct broker *broker, const struct session *sender,
                      SignedSitePolicy *signed_policy, struct error *error);
/*
 * Takes the policy from a worker's registration, if it has one. After a restore from a backup, a
 * worker's copy may be newer than the broker's.
 */
void site_policy_take_from_worker(struct broker *broker, const struct session *worker,
                                  SignedSitePolicy *signed_policy);
