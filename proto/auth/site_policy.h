/*
 * A site's signed word to its workers: whom it lends what, and which keys it has revoked. The
 * broker carries it, and can hold a new one back, but can neither alter one nor bring an old one
 * back.
 */
#pragma once

#include "proto/auth/certificate.h"
#include "proto/auth/member.h"

#define PURPOSE_SITE_POLICY "gpool charter"
enum {
    SITE_POLICY_MOST_LOANS = 256,
    SITE_POLICY_MOST_REVOKED = 10000
};

/* NULL unless an operator of this site signed it, for this grid. */
SitePolicy *site_policy_verify(struct arena *arena, const SignedSitePolicy *sealed, blob site_key,
                               blob broker_key, struct identity *signer, struct error *error);
/* One that was verified before it was stored. An empty one for NULL. */
SitePolicy *site_policy_read(struct arena *arena, const SignedSitePolicy *sealed);
/* NULL if it does not trust a site of that name. */
Loan *site_policy_loan(const SitePolicy *site_policy, const char *site);

/* The newest that a member has seen. A revoked key stays so, whatever later charters say. */
struct kept_site_policy {
    struct arena arena;
    KeptSitePolicy *file;
    SitePolicy *terms;
};

/* Starts with an empty one where there is no file, or it is of an earlier key of the site. */
bool kept_site_policy_load(struct kept_site_policy *kept, const struct member *member,
                           const char *folder, struct error *error);
/* Takes it, and saves it, if it is newer. `*changed` says whether it was taken, also on failure. */
bool kept_site_policy_offer(struct kept_site_policy *kept, const struct member *member,
                            const char *folder, const SignedSitePolicy *sealed, bool *changed,
                            struct error *error);
bool kept_site_policy_revokes(const struct kept_site_policy *kept, blob key);
void kept_site_policy_free(struct kept_site_policy *kept);
