/* What follows when a key or a site is revoked or replaced: for connections, jobs and nodes. */
#pragma once

#include "broker/service/broker.h"

/* Bars every connection whose member may no longer connect. They are closed after this step. */
void revocation_review(struct broker *broker);
/* A user's jobs are cancelled, and a node's are lost. */
void revocation_revoke(struct broker *broker, Principal *member, const char *actor);
/* The same for a whole site, whose record this is. */
void revocation_revoke_site(struct broker *broker, const char *name, SiteRecord *site,
                            const char *actor);
/* The token that it joined with may have uses left, and an operator may have made others. */
void revocation_revoke_tokens(struct broker *broker, const Principal *member);
/* Its waiting jobs are held, since no worker would take them before their users join again. */
void revocation_after_new_site_key(struct broker *broker, const char *site);
