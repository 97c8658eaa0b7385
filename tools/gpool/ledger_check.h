/*
 * Checks the ledger of the operator's site without trusting any of the broker's sums. It follows
 * the chain of hashes, adds up every account, and prices every attempt again from the attempt's own
 * record. Accounts go by their local names here; see proto/model/ledger.h.
 */
#pragma once

#include "base/tree.h"
#include "tools/submit/context.h"

struct hash_text {
    char text[2 * HASH_BYTES + 1];
};

struct listed_entry {
    const LedgerEntry *entry;
    struct hash_text hash;
};

/* The amount that the ledger charged for an attempt, or the amount that it should have charged. */
struct charge {
    uint64_t job_id;
    uint32_t serial;
    uint64_t grid_number;
    bool is_expected; /* it was computed from the attempt's record, and is not a ledger entry */
    bool is_recent;   /* the entry is so new that its attempt may have been read while it ran */
    int64_t amount;
    const struct account_total *account;
};

/* Set the first two fields, and leave the rest zero. */
struct ledger_check {
    struct context *context;
    bool lists_charges; /* `listed` gets the charges too, and not only what operators did */
    bool has_read_attempts;
    uint64_t entries, charges, problem_count;
    int64_t credited, charged, carried;
    uint64_t grid_number; /* of the last entry read */
    struct hash head;     /* the hash of the last entry read */
    const char *currency, *site;
    struct tree totals; /* one struct account_total for each account */
    VEC(struct charge) to_match;
    VEC(struct listed_entry) listed;
    VEC(char *) problems; /* only the first few are kept */
};

/* Fails only if the broker cannot be read. What is wrong with the ledger goes in `problems`. */
bool ledger_check_run(struct ledger_check *check);
struct hash_text ledger_check_last_hash(const struct ledger_check *check);
void ledger_check_free(struct ledger_check *check);
