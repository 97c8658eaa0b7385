/* Reads a ledger page by page, with the certificates that its entries' proofs need. */
#pragma once

#include "broker/service/broker.h"

/* Returns the site's own entries from this number on, or none for the number 0. */
LedgerPage *ledger_own_page(struct broker *broker, const char *site, uint64_t from_number);
/* Returns the entries about the borrower that this broker has made in the lender's ledger. */
LedgerPage *ledger_borrowed_page(struct broker *broker, const char *borrower, const char *lender,
                                 uint64_t from_number);
