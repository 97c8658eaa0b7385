/*
 * A site's signed word to its workers: whom it lends what, and which keys it has revoked. The
 * broker carries it, and can hold a new one back, but can neither alter one nor bring an old one
 * back.
 */
#pragma once

#include "proto/auth/certificate.h"
#include "proto/auth/membership.h"

#define PURPOSE_CHARTER "gpool charter"
enum {
    CHARTER_MOST_LOANS = 256,
    CHARTER_MOST_REVOKED = 10000
};

/* NULL unless an operator of this site signed it, for this grid. */
Charter *charter_verify(struct arena *arena, const SignedCharter *sealed, blob site_key,
                        blob broker_key, struct identity *signer, struct error *error);
/* One that was verified before it was stored. An empty one for NULL. */
Charter *charter_read(struct arena *arena, const SignedCharter *sealed);
/* NULL if it does not trust a site of that name. */
Loan *charter_loan(const Charter *charter, const char *site);

/* The newest that a member has seen. A revoked key stays so, whatever later charters say. */
struct kept_charter {
    struct arena arena;
    KeptCharter *file;
    Charter *terms;
};

/* Starts with an empty one where there is no file, or it is of an earlier key of the site. */
bool kept_charter_load(struct kept_charter *kept, const struct member *member, const char *folder,
                       struct error *error);
/* Takes it, and saves it, if it is newer. `*changed` says whether it was taken, also on failure. */
bool kept_charter_offer(struct kept_charter *kept, const struct member *member, const char *folder,
                        const SignedCharter *sealed, bool *changed, struct error *error);
bool kept_charter_revokes(const struct kept_charter *kept, blob key);
void kept_charter_free(struct kept_charter *kept);
