/*
 * A statement says what two sites owe each other. It is made from the entries that each site's
 * ledger has about the other, so both sites make it from the same bytes. An entry counts only if
 * the lender's worker or operator has signed for it, which is checked here and not by the broker.
 */
#pragma once

#include "proto/auth/certificate.h"
#include "tools/submit/context.h"

struct statement_site {
    const char *name;
    blob key;
};

/* A charge or a credit. */
struct statement_line {
    const LedgerEntry *entry;
    struct hash hash;
    const char *fault;      /* why it is not confirmed, or NULL */
    const Receipt *receipt; /* set for a confirmed charge */
    const char *signer;     /* the node or operator that confirms it */
};

/* What one of the two sites has had from the other. The sums leave out unconfirmed lines. */
struct statement_side {
    struct statement_site lender, borrower;
    VEC(struct statement_line) lines; /* those in the period */
    uint64_t attempts;
    double gpu_hours;
    int64_t brought_forward; /* what was owed before the period; negative for unused credit */
    int64_t charged, credited;
    int64_t paid_by_lender; /* the part of `charged` that went to the lender's own groups */
    int64_t unconfirmed;    /* the size of the unconfirmed lines, in and before the period */
};

struct statement {
    blob broker_key; /* the grid in which the two sites were */
    const char *first_site, *currency;
    bool is_of_former_grid;
    struct statement_side lent, borrowed; /* by the operator's own site */
};

/* Set the first four fields, and leave the rest zero. */
struct statements {
    struct context *context;
    const char *only_site; /* NULL for every other site */
    int64_t since_us, until_us;
    VEC(struct statement) all;
    struct counted_proof *counted;
};

/* Fails if the broker cannot be read, or if the hashes of the site's own ledger do not hold. */
bool statements_read(struct statements *statements);
void statements_free(struct statements *statements);

/* Returns what the borrower owes at the end of the period, which is negative for unused credit. */
int64_t statement_side_due(const struct statement_side *side);

/*
 * Checks the line's entry against its proof, and sets the line's last three fields. `signer` is the
 * verified identity that the entry names, or NULL. Returns a hash of what the proof stands for,
 * which no other line may have.
 */
struct hash statement_check_line(struct arena *arena, const struct statement *statement,
                                 const struct statement_side *side, const struct identity *signer,
                                 struct statement_line *line);
