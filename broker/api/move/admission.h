/* Decides whether a site may move here under the name that its token gives it. */
#pragma once

#include "broker/service/broker.h"

/* Who asks for a site to be taken in. */
struct arrival_sender {
    const char *site;
    /* The invitation for that site, or NULL if it is to be the first site of an empty store. */
    const Principal *token;
};

bool admission_token_is_usable(struct broker *broker, struct arrival_sender sender,
                               struct error *error);
/* `site` is the site's verified first claim. */
bool admission_check(struct broker *broker, struct arrival_sender sender, const Claim *site,
                     struct error *error);
void admission_use_token(struct broker *broker, struct arrival_sender sender);
