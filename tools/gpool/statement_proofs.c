/* Checks a charge against its worker's receipt, and a credit against its operator's order. */
#include <inttypes.h>
#include <string.h>

#include "proto/model/ledger.h"
#include "proto/model/money.h"
#include "tools/gpool/statement.h"

struct check {
    struct arena *arena;
    const struct statement *statement;
    const struct statement_side *side;
    const struct identity *signer;
    const LedgerEntry *entry;
    const char *subject; /* what the proof stands for */
};

/* Returns the content of the entry's proof, if one of the lender's members signed it, or NULL. */
static const void *open_proof(const struct check *check, Role role, const char *purpose,
                              const ProtobufCMessageDescriptor *type)
{
    const struct identity *signer = check->signer;
    const Signed *proof = check->entry->proof;

    return proof && signer && signer->holder->role == role && !signer->holder->invitation &&
                   blob_equal(signer->site->key, check->side->lender.key) &&
                   signed_verify(proof, signer->holder->key.data, purpose)
               ? codec_unpack(check->arena, type, proof->body)
               : NULL;
}

static const char *charge_fault(struct check *check, const Receipt *receipt)
{
    const LedgerEntry *entry = check->entry;
    const char *lender = check->side->lender.name;

    if (!receipt)
        return arena_printf(check->arena, "no worker of site %s has signed a receipt for it",
                            lender);
    if (!receipt->terms)
        return "its receipt has no price, since the worker had not been upgraded";
    if (!receipt->id || receipt->id->job_id != entry->job_id ||
        receipt->id->serial != entry->serial ||
        !blob_equal(receipt->broker_key, check->statement->broker_key))
        return "its receipt is for another attempt";
    if (strcmp(receipt->user_site, check->side->borrower.name) != 0)
        return "its receipt is for a user of another site";
    if (strcmp(name_to_local(receipt->terms->account, lender, check->statement->first_site).text,
               entry->account) != 0)
        return "its receipt names another account";
    if (entry->amount >= 0 || entry->amount < -MONEY_MOST ||
        !receipt_allows_charge(receipt, -entry->amount))
        return arena_printf(check->arena, "its receipt comes to %s",
                            money_format(receipt_cost(receipt)).text);
    check->subject = arena_printf(check->arena, "attempt %" PRIu64 " %u %" PRIu64,
                                  receipt->id->job_id, receipt->id->serial, receipt->id->epoch);
    return NULL;
}

static const char *credit_fault(struct check *check, const CreditOrder *order)
{
    const LedgerEntry *entry = check->entry;

    if (!order || !blob_equal(order->broker_key, check->statement->broker_key))
        return arena_printf(check->arena, "no operator of site %s has signed it",
                            check->side->lender.name);
    if (strcasecmp(order->account, entry->account) != 0 ||
        strcmp(name_split(order->account).site, check->side->borrower.name) != 0 ||
        strcmp(order->note, entry->text) != 0 || order->amount != entry->amount ||
        order->amount < -MONEY_MOST || order->amount > MONEY_MOST)
        return "its operator signed another amount, account or note";
    return NULL;
}

struct hash statement_check_line(struct arena *arena, const struct statement *statement,
                                 const struct statement_side *side, const struct identity *signer,
                                 struct statement_line *line)
{
    struct check check = {arena, statement, side, signer, line->entry};

    if (line->entry->kind == ENTRY_KIND__ENTRY_CHARGE) {
        const Receipt *receipt =
            open_proof(&check, ROLE__ROLE_WORKER, PURPOSE_RECEIPT, &receipt__descriptor);

        line->fault = charge_fault(&check, receipt);
        line->receipt = line->fault ? NULL : receipt;
    } else if (line->entry->kind == ENTRY_KIND__ENTRY_CREDIT) {
        line->fault = credit_fault(&check, open_proof(&check, ROLE__ROLE_OPERATOR, PURPOSE_CREDIT,
                                                      &credit_order__descriptor));
    } else {
        line->fault = "it is neither a charge nor a credit";
    }
    if (line->fault)
        return (struct hash){0};
    line->signer = signer->holder->name;
    /* Two workers can sign different receipts for one attempt, so its id stands for a charge. */
    return hash_of("gpool statement line", check.subject
                                               ? blob_of(check.subject, strlen(check.subject))
                                               : line->entry->proof->body);
}
