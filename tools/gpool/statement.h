/*
 * A statement says what two sites owe each other. It is made from the entries that each site's
 * ledger has about the other, so both sites make it from the same bytes. An entry counts only if
 * the lender's worker or operator has signed for it, which is checked here and not by the broker.
 */
#pragma once

#include "proto/auth/certificate.h"
#include "proto/model/ledger.h"
#include "tools/print/record_writer.h"
#include "tools/submit/context.h"

struct statement_site {
    const char *name;
    blob key;
};

/* A charge, a credit or a confirmation. */
struct statement_line {
    const LedgerEntry *entry;
    struct hash chain;   /* covers this line, and those before it on its side */
    struct hash subject; /* what its proof stands for, which no other line may have */
    const char *fault;   /* why it is not confirmed, or NULL */
    /* The entry agrees with its proof, so the lender's operator may confirm it despite the fault.
     */
    bool is_confirmable;
    const Receipt *receipt; /* set for a charge that agrees with it */
    const char *signer;     /* the node or operator that confirms it */
};

/* The attempts on one model of GPU at one price. */
struct statement_price {
    const char *gpu_model;
    int64_t price, charged;
    uint64_t attempts;
    double gpu_hours;
};

/* What one of the two sites has had from the other. The sums leave out unconfirmed lines. */
struct statement_side {
    struct statement_site lender, borrower;
    VEC(struct statement_line) lines; /* once they are added up, only the period's are left */
    VEC(struct statement_price) prices;
    uint64_t attempts;
    double gpu_hours;
    int64_t brought_forward; /* what was owed before the period; negative for unused credit */
    int64_t charged, credited;
    int64_t paid_by_lender; /* the part of `charged` that went to the lender's own groups */
    int64_t unconfirmed;    /* the size of the unconfirmed lines, in and before the period */
    int64_t undercharged;   /* by how much the receipts come to more than `charged` */
    uint64_t missing_receipts;
    /* The code with which the lender can confirm its confirmable lines. */
    uint8_t code[CONFIRMATION_CODE_BYTES];
    bool has_code;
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
};

/* Fails if the broker cannot be read, or if the hashes of the site's own ledger do not hold. */
bool statements_read(struct statements *statements);
void statements_free(struct statements *statements);

/*
 * Checks the line's entry against its proof, and sets the line's fields from `subject` on. `signer`
 * is the verified identity that the entry names, or NULL. What the line points to is in `arena`.
 */
void statement_check_line(struct arena *arena, const struct statement *statement,
                          const struct statement_side *side, const struct identity *signer,
                          struct statement_line *line);

/* Adds up a side once all of its lines have been read. `until_us` is 0 for no end. */
void statement_side_sum(struct statement_side *side, int64_t since_us, int64_t until_us);
/* Returns what the borrower owes at the end of the period, which is negative for unused credit. */
int64_t statement_side_due(const struct statement_side *side);

/* Returns how many entries of the period are not confirmed. */
size_t statements_print(const struct statements *statements, enum record_writer_form form,
                        bool lists_entries);

/* Returns what the attempt costs according to its receipt. */
int64_t receipt_cost(const Receipt *receipt);
