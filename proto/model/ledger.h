/*
 * What the broker and its clients must agree on about a site's ledger.
 *
 * A ledger holds local names: a plain name is of the ledger's own site, and every other name has
 * the form NAME@SITE, even at the grid's first site. Its entries, and so their hashes, therefore
 * stay the same when the site moves to another grid or takes another name.
 */
#pragma once

#include "proto/model/names.h"

/* The first of these is in the stored hashes of entries, so it must not change. */
#define PURPOSE_LEDGER "gpool books"
#define PURPOSE_CREDIT "gpool credit order"
#define PURPOSE_CONFIRMATION "gpool confirmation"

enum {
    CONFIRMATION_CODE_BYTES = 16
};
