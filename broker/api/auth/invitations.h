/* Invitations, and the greeting of whoever connects. */
#pragma once

#include "broker/service/broker.h"
#include "proto/auth/certificate.h"

/*
 * Files the invitation to found the first site, or with `replaces` to give it a new key, and
 * returns its token. NULL on failure.
 */
char *invitations_first_token(struct broker *broker, const char *site, bool replaces,
                              struct error *error);
/* `certificate` ends in `claim`. */
void invitation_file(struct broker *broker, const char *site, Claim *claim,
                     Certificate *certificate);
char *invitation_token(struct broker *broker, const struct keys *keys, blob site_key);
/* Whether this operator signed it, under the site's present key. */
bool invitation_is_from(struct broker *broker, const Principal *inviter,
                        const struct identity *offer, struct error *error);
