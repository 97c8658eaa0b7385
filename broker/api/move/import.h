/*
 * Checks the export of a site that moves here. It comes from another lab, so nothing in it is
 * believed. It may describe only the site itself, within limits, and can take no key or name that
 * belongs to someone else in this grid.
 */
#pragma once

#include "broker/db/db.h"
#include "broker/service/broker.h"
#include "proto/auth/certificate.h"

enum {
    IMPORT_HEADER_MOST_BYTES = 12 * 1024 * 1024,
    IMPORT_PAGE_MOST_BYTES = 4 * 1024 * 1024,
    IMPORT_MOST_KEYS = 20000,
    IMPORT_MOST_ACCOUNTS = 50000
};

/*
 * Returns the site's claim, or NULL unless the header is sound and fits this grid. It gives each
 * certificate in the header that claim as its first.
 */
Claim *import_check_header(struct broker *broker, SiteHeader *header, bool is_first_site,
                           struct error *error);
/* Fails if the site's amounts would change their meaning in this grid. */
bool import_check_currency(struct broker *broker, const SiteHeader *header, struct error *error);
/*
 * Checks a page and counts its content, apart from the ledger. The certificates get the site's new
 * first claim, and each Principal its `claim`.
 */
bool import_check_page(struct broker *broker, Arrival *arrival, SitePage *page,
                       struct error *error);
/* Fails if the key is someone else's here. A site that comes back may have its own keys again. */
bool import_key_is_free(struct broker *broker, const char *site, const Claim *claim,
                        struct error *error);
