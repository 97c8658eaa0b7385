/* The sites' charters: the broker keeps the newest of each, acts on it, and passes it to the
 * workers. */
#pragma once

#include "broker/broker.h"

/* Gives the core every site's loans. */
void site_policies_apply(struct broker *broker);
/* A worker may hold a newer one than a broker that was restored from a backup. */
void site_policies_learn(struct broker *broker, const struct session *worker,
                         SignedSitePolicy *sealed);

void handle_site_policy(struct broker *broker, struct session *session, const Message *message);
void handle_list_sites(struct broker *broker, struct session *session, const Message *message);
