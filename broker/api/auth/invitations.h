/* Invitations: the one-time keys with which users, workers and sites join. */
#pragma once

#include "broker/service/broker.h"
#include "proto/auth/certificate.h"

/*
 * Saves an invitation to found the first site, or with `replaces` to give that site a new key.
 * Returns its token, or NULL on failure.
 */
char *invitations_first_token(struct broker *broker, const char *site, bool replaces,
                              struct error *error);
/* Saves an invitation. `claim` is the last claim of `certificate`. */
void invitation_save(struct broker *broker, const char *site, Claim *claim,
                     Certificate *certificate);
/* Returns the token for the invitation that has these keys. */
char *invitation_token(struct broker *broker, const struct keys *keys, blob site_key);
/* Checks that this operator signed the invitation, under their site's present key. */
bool invitation_is_from(struct broker *broker, const Principal *inviter,
                        const struct identity *invited, struct error *error);
