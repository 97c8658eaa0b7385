/*
 * A site policy is a signed statement from a site to its own workers: what it lends to which other
 * sites, and which keys it has revoked. The broker relays it. A broker can withhold a new policy,
 * but can neither alter one nor make a worker return to an older one.
 */
#pragma once

#include "proto/auth/certificate.h"
#include "proto/auth/member.h"

/* Stored signatures cover this string, so it keeps an older word for a site policy. */
#define PURPOSE_SITE_POLICY "gpool charter"
enum {
    SITE_POLICY_MOST_LOANS = 256,
    SITE_POLICY_MOST_REVOKED = 10000
};

/* Returns the policy, or NULL unless an operator of this site signed it for this grid. */
SitePolicy *site_policy_verify(struct arena *arena, const SignedSitePolicy *signed_policy,
                               blob site_key, blob broker_key, struct identity *signer,
                               struct error *error);
/* Unpacks a policy that was verified before it was stored. NULL gives an empty policy. */
SitePolicy *site_policy_read(struct arena *arena, const SignedSitePolicy *signed_policy);
/* Returns the loan to the site of that name, or NULL if the policy does not trust that site. */
Loan *site_policy_loan(const SitePolicy *site_policy, const char *site);

/*
 * The newest policy that a member has seen, which it keeps in a file. A key that was once revoked
 * stays revoked, whatever later policies say.
 */
struct kept_site_policy {
    struct arena arena;
    KeptSitePolicy *file;
    SitePolicy *terms; /* the newest policy, unpacked */
};

/*
 * Loads the file. The policy is empty if there is no file, or if the site's key has since changed.
 * A policy for a grid that the site has left lends nothing.
 */
bool kept_site_policy_load(struct kept_site_policy *kept, const struct member *member,
                           const char *folder, struct error *error);
/*
 * Verifies and saves a policy if it is newer than the kept one. `*changed` says whether the policy
 * in memory was replaced, which can be true even if saving it failed.
 */
bool kept_site_policy_offer(struct kept_site_policy *kept, const struct member *member,
                            const char *folder, const SignedSitePolicy *signed_policy,
                            bool *changed, struct error *error);
/* Loans end when the site moves. Its revocations and the policy's version still hold. */
void kept_site_policy_end_former_loans(struct kept_site_policy *kept, const struct member *member);
bool kept_site_policy_revokes(const struct kept_site_policy *kept, blob key);
void kept_site_policy_free(struct kept_site_policy *kept);
