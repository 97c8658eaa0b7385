/* Reads a site as its export; see proto/export.proto. All results are in the broker's arena. */
#pragma once

#include "broker/db/db.h"
#include "broker/service/broker.h"

enum {
    EXPORT_FORMAT = 1,
    /* A page ends once it has reached one of these. */
    EXPORT_PAGE_BYTES = 256 * 1024,
    EXPORT_PAGE_MEMBERS = 64,
    EXPORT_PAGE_CLAIMS = 256, /* in its members' certificates, since each needs a verification */
    EXPORT_PAGE_ROWS = 1000   /* entries of the ledger, or attempts */
};

/* The header lacks the parts that the operator signs. */
SiteHeader *export_header(struct broker *broker, const char *site);
/* Returns a page of the operator's site, or NULL if the cursor is malformed. */
ExportPage *export_page(struct broker *broker, const Principal *caller, blob cursor);
