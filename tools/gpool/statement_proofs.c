/* Checks a charge against its worker's receipt, and other entries against what an operator signed.
 */
#include <inttypes.h>
#include <string.h>

#include "proto/model/cost.h"
#include "tools/gpool/statement.h"

struct check {
    struct arena *arena;
    const struct statement *statement;
    const struct statement_side *side;
    const struct identity *signer;
    struct statement_line *line;
};

int64_t receipt_cost(const Receipt *receipt)
{
    return receipt->free_of_charge || receipt->ran_us <= 0
               ? 0
               : money_for(cost_per_hour(receipt->terms), receipt->ran_us);
}

static const void *read_proof(const struct check *check, const ProtobufCMessageDescriptor *type)
{
    const Signed *proof = check->line->entry->proof;

    return proof ? codec_unpack(check->arena, type, proof->body) : NULL;
}

/* Returns whether a member of the lender's site, under the key that it has now, signed the proof.
 */
static bool is_signed_by(const struct check *check, Role role, const char *purpose)
{
    const struct identity *signer = check->signer;

    return signer && signer->holder->role == role && !signer->holder->invitation &&
           blob_equal(signer->site->key, check->side->lender.key) &&
           signed_verify(check->line->entry->proof, signer->holder->key.data, purpose);
}

/*
 * A charge may be less than its receipt comes to, since the broker bills no more time than has
 * passed on its own clock. A worker of 0.1.0 put neither the terms nor the grid in its receipts.
 */
static const char *receipt_mismatch(const struct check *check, const Receipt *receipt)
{
    const LedgerEntry *entry = check->line->entry;
    const Terms *terms = receipt->terms;

    if (!receipt->id || receipt->id->job_id != entry->job_id ||
        receipt->id->serial != entry->serial ||
        (terms && !blob_equal(receipt->broker_key, check->statement->broker_key)))
        return "its receipt is for another attempt";
    if (strcmp(receipt->user_site, check->side->borrower.name) != 0)
        return "its receipt is for a user of another site";
    if (terms && entry->amount &&
        strcmp(name_to_local(terms->account, check->side->lender.name, check->statement->first_site)
                   .text,
               entry->account) != 0)
        return "its receipt names another account";
    if (entry->amount > 0 || entry->amount < -MONEY_MOST ||
        (terms && -entry->amount > receipt_cost(receipt)))
        return arena_printf(check->arena, "its receipt comes to %s",
                            money_format(receipt_cost(receipt)).text);
    return NULL;
}

static void check_charge(const struct check *check)
{
    struct statement_line *line = check->line;
    const Receipt *receipt = read_proof(check, &receipt__descriptor);

    line->fault = receipt ? receipt_mismatch(check, receipt) : "it has no receipt";
    if (!receipt || line->fault)
        return;
    line->receipt = receipt;
    /* Two workers can sign different receipts for one attempt, so its id stands for a charge. */
    line->subject = hash_of(
        "gpool statement charge",
        blob_of_text(arena_printf(check->arena, "%" PRIu64 " %u %" PRIu64, receipt->id->job_id,
                                  receipt->id->serial, receipt->id->epoch)));
    if (!is_signed_by(check, ROLE__ROLE_WORKER, PURPOSE_RECEIPT))
        line->fault = arena_printf(check->arena, "no worker of site %s has signed its receipt",
                                   check->side->lender.name);
    else if (!receipt->terms && line->entry->amount)
        line->fault = "its receipt has no price, since the worker had not been upgraded";
    line->is_confirmable = line->fault != NULL;
}

static void check_credit(const struct check *check)
{
    struct statement_line *line = check->line;
    const LedgerEntry *entry = line->entry;
    const CreditOrder *order = read_proof(check, &credit_order__descriptor);

    if (!order || !blob_equal(order->broker_key, check->statement->broker_key)) {
        line->fault = "it has no operator's order";
    } else if (strcasecmp(order->account, entry->account) != 0 ||
               strcmp(name_split(order->account).site, check->side->borrower.name) != 0 ||
               strcmp(order->note, entry->text) != 0 || order->amount != entry->amount ||
               order->amount < -MONEY_MOST || order->amount > MONEY_MOST) {
        line->fault = "its operator signed another amount, account or note";
    } else {
        line->subject = hash_of("gpool statement credit", entry->proof->body);
        line->is_confirmable = !is_signed_by(check, ROLE__ROLE_OPERATOR, PURPOSE_CREDIT);
    }
    if (line->is_confirmable)
        line->fault = arena_printf(check->arena, "no operator of site %s has signed it",
                                   check->side->lender.name);
}

/* The line's subject is the code that it confirms. */
static void check_confirmation(const struct check *check)
{
    const Confirmation *confirmation = read_proof(check, &confirmation__descriptor);

    if (confirmation && confirmation->code.len == CONFIRMATION_CODE_BYTES &&
        blob_equal(confirmation->broker_key, check->statement->broker_key) &&
        strcmp(confirmation->borrower, check->side->borrower.name) == 0 &&
        is_signed_by(check, ROLE__ROLE_OPERATOR, PURPOSE_CONFIRMATION))
        memcpy(check->line->subject.bytes, confirmation->code.data, CONFIRMATION_CODE_BYTES);
    else
        check->line->fault = "it confirms nothing";
}

void statement_check_line(struct arena *arena, const struct statement *statement,
                          const struct statement_side *side, const struct identity *signer,
                          struct statement_line *line)
{
    const struct check check = {arena, statement, side, signer, line};

    if (line->entry->kind == ENTRY_KIND__ENTRY_CHARGE)
        check_charge(&check);
    else if (line->entry->kind == ENTRY_KIND__ENTRY_CREDIT)
        check_credit(&check);
    else if (line->entry->kind == ENTRY_KIND__ENTRY_CONFIRMATION)
        check_confirmation(&check);
    else
        line->fault = "it is neither a charge nor a credit";
    if (!line->fault)
        line->signer = signer->holder->name;
}
