/* What happens to connections, jobs and nodes when a key or a site is revoked or replaced. */
#pragma once

#include "broker/service/broker.h"

/* Denies every session whose member may no longer connect. The loop closes them in this step. */
void revocation_deny_sessions(struct broker *broker);
/* Revokes a member or an invitation. A user's jobs are cancelled, and a node's jobs are lost. */
void revocation_revoke(struct broker *broker, Principal *member, const char *actor);
/* Revokes a site, given its record, with all of its jobs, nodes and reservations. */
void revocation_revoke_site(struct broker *broker, const char *name, SiteRecord *site,
                            const char *actor);
/* Revokes the token that the member joined with, if it has uses left, and those that they made. */
void revocation_revoke_tokens(struct broker *broker, const Principal *member);
/*
 * Call it when a site's key has been replaced. The site's waiting jobs are held, since no worker
 * would accept them until their users have joined again.
 */
void revocation_after_new_site_key(struct broker *broker, const char *site);
