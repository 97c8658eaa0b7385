/* The sites' charters: the broker keeps the newest of each, acts on it, and passes it to the
 * workers. */
#pragma once

#include "broker/service/broker.h"

/* Checks a new policy of the sender's site, and then saves and applies it. */
bool site_policy_take(struct broker *broker, const struct session *sender, SignedSitePolicy *sealed,
                      struct error *error);
/* A worker may hold a newer one than a broker that was restored from a backup. */
void site_policy_take_from_worker(struct broker *broker, const struct session *worker,
                                  SignedSitePolicy *sealed);
