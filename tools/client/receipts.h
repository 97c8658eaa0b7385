/* Checks receipts: a lender's worker signs one for each attempt that it runs for another site. */
#pragma once

#include "tools/client/sites.h"

struct receipt_signer {
    struct hash certificate;
    struct identity identity; /* its holder is NULL unless it is a worker */
    bool is_of_listed_site;
};

struct receipts {
    struct arena *arena;
    const SiteList *sites;
    VEC(struct receipt_signer) signers; /* the certificates checked so far */
    Receipt last;
};

/*
 * Returns the row's receipt if it is for exactly this attempt and is signed by the node that the
 * row names. Otherwise returns NULL. The result is valid until the next call.
 */
const Receipt *receipts_check(struct receipts *receipts, const UsageRow *row,
                              const UsagePage *page);
