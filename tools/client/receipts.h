/* Checks the receipts that lenders' workers have signed. */
#pragma once

#include "tools/client/sites.h"

struct receipt_signer {
    struct hash certificate;
    struct identity identity; /* without a holder if it is no worker's of a site in the list */
};

struct receipts {
    struct arena *arena;
    const SiteList *sites;
    VEC(struct receipt_signer) signers; /* that have been checked */
    Receipt last;
};

/* NULL unless the row has one, for this very attempt, from the node that it names. Good until the
 * next. */
const Receipt *receipts_check(struct receipts *receipts, const UsageRow *row,
                              const UsagePage *page);
