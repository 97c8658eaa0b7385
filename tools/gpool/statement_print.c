/* Prints statements as text, as CSV or as JSON. */
#include <inttypes.h>
#include <sodium.h>
#include <string.h>

#include "proto/model/money.h"
#include "tools/gpool/statement.h"

enum {
    SIDES = 2,
    DIGEST_BYTES = 16,
    MOST_FAULTS_SHOWN = 20
};

struct printer {
    struct arena *arena;
    const struct statements *statements;
    enum record_writer_form form;
    bool lists_entries;
};

/* The sides are in the order of their lenders' names, so that both sites print the same. */
static const struct statement_side *side_of(const struct statement *statement, int place)
{
    bool lent_is_first = strcmp(statement->lent.lender.name, statement->lent.borrower.name) < 0;

    return lent_is_first == (place == 0) ? &statement->lent : &statement->borrowed;
}

/* Unused credit is no debt of the lender's, since it may have been a gift. */
static int64_t owed_by(const struct statement_side *side)
{
    return MAX(statement_side_due(side), 0);
}

static bool shows_as_zero(int64_t amount)
{
    return strcmp(money_format(amount).text, money_format(0).text) == 0;
}

/*
 * Returns the side whose borrower owes on balance, or NULL if the two are even. Paying the amount
 * that is shown makes them even, although that amount is rounded.
 */
static const struct statement_side *debtor_side(const struct statement *statement, int64_t *net)
{
    int64_t difference = owed_by(&statement->lent) - owed_by(&statement->borrowed);

    *net = llabs(difference);
    return shows_as_zero(*net) ? NULL : difference > 0 ? &statement->lent : &statement->borrowed;
}

static const char *hex_of(struct arena *arena, const uint8_t *bytes, size_t len)
{
    return sodium_bin2hex(arena_alloc(arena, 2 * len + 1), 2 * len + 1, bytes, len);
}

/* Only a site that is still in the grid can add a confirmation that both sites will read. */
static const char *code_of(struct arena *arena, const struct statement *statement,
                           const struct statement_side *side)
{
    return side->has_code && !statement->is_of_former_grid
               ? hex_of(arena, side->code, sizeof(side->code))
               : "";
}

/* The digest covers both sites' keys, what is brought forward, and each entry of the period. */
static const char *digest_of(struct arena *arena, const struct statement *statement)
{
    struct buffer content = {0};

    for (int i = 0; i < SIDES; i++) {
        const struct statement_side *side = side_of(statement, i);

        buffer_printf(&content, "%s %" PRId64 " %" PRId64 " %zu\n", side->lender.name,
                      side->brought_forward, side->unconfirmed, side->lines.len);
        buffer_add(&content, side->lender.key.data, side->lender.key.len);
        VEC_EACH (line, side->lines) {
            buffer_add(&content, line->chain.bytes, HASH_BYTES);
            buffer_add_text(&content, line->fault ? "?" : "=");
        }
    }

    struct hash digest = hash_of("gpool statement", blob_of(content.data, content.len));

    buffer_free(&content);
    return hex_of(arena, digest.bytes, DIGEST_BYTES);
}

static json_t *json_of_side(const struct statement *statement, const struct statement_side *side)
{
    json_t *out = json_object();

    json_set(out, "lender", json_text_or_null(side->lender.name));
    json_set(out, "borrower", json_text_or_null(side->borrower.name));
    json_set(out, "attempts", json_integer((json_int_t)side->attempts));
    json_set(out, "gpu_hours", json_real(side->gpu_hours));
    json_set(out, "brought_forward", json_of_money(side->brought_forward));
    json_set(out, "charged", json_of_money(side->charged));
    json_set(out, "paid_by_lender", json_of_money(side->paid_by_lender));
    json_set(out, "credited", json_of_money(side->credited));
    json_set(out, "owed", json_of_money(owed_by(side)));
    json_set(out, "unused_credit", json_of_money(owed_by(side) - statement_side_due(side)));
    json_set(out, "unconfirmed", json_of_money(side->unconfirmed));
    json_set(out, "undercharged", json_of_money(side->undercharged));
    json_set(out, "missing_receipts", json_integer((json_int_t)side->missing_receipts));
    json_set(out, "currency", json_text_or_null(statement->currency));
    return out;
}

static json_t *json_of_price(const struct statement_side *side, const struct statement_price *price)
{
    return json_pack("{sosososIsfso}", "lender", json_text_or_null(side->lender.name), "gpu_model",
                     json_text_or_null(price->gpu_model), "price", json_of_money(price->price),
                     "attempts", (json_int_t)price->attempts, "gpu_hours", price->gpu_hours,
                     "charged", json_of_money(price->charged));
}

static void set_receipt(json_t *out, const Receipt *receipt)
{
    const Terms *terms = receipt ? receipt->terms : NULL;

    json_set(out, "user", json_text_or_null(receipt ? receipt->user : ""));
    json_set(out, "gpus", receipt ? json_integer(receipt->gpus) : json_null());
    json_set(out, "gpu_model", json_text_or_null(receipt ? receipt->gpu_model : ""));
    json_set(out, "elapsed_s",
             receipt ? json_real((double)receipt->ran_us / (double)SECOND_US) : json_null());
    json_set(out, "gpu_equivalents", terms ? json_integer(terms->gpu_equivalents) : json_null());
    json_set(out, "price", terms ? json_of_money(terms->price) : json_null());
}

static json_t *json_of_line(const struct printer *printer, const struct statement *statement,
                            const struct statement_side *side, const struct statement_line *line)
{
    const LedgerEntry *entry = line->entry;
    json_t *out = json_object();

    json_set(out, "lender", json_text_or_null(side->lender.name));
    json_set(out, "borrower", json_text_or_null(side->borrower.name));
    json_set(out, "number", json_integer((json_int_t)entry->number));
    json_set(out, "at",
             printer->form == RECORD_WRITER_JSON ? json_of_time(entry->time_us)
                                                 : json_string(format_moment(entry->time_us).text));
    json_set(out, "kind",
             json_string(entry->kind == ENTRY_KIND__ENTRY_CHARGE ? "charge" : "credit"));
    /* The two sites compare their CSV or JSON, so only the table depends on who reads it. */
    json_set(out, "account",
             json_text_or_null(name_to_grid(entry->account, side->lender.name,
                                            printer->form == RECORD_WRITER_TABLE
                                                ? statement->lent.lender.name
                                                : statement->first_site)
                                   .text));
    json_set(out, "amount", json_of_money(entry->amount));
    json_set(out, "job", json_count_or_null(entry->job_id));
    set_receipt(out, line->receipt);
    json_set(out, "signed_by", json_text_or_null(line->signer ? line->signer : ""));
    json_set(out, "note", json_text_or_null(entry->text));
    json_set(out, "problem", json_text_or_null(line->fault ? line->fault : ""));
    return out;
}

static size_t count_faults(const struct statement *statement)
{
    size_t count = 0;

    for (int i = 0; i < SIDES; i++)
        VEC_EACH (line, side_of(statement, i)->lines)
            count += line->fault != NULL;
    return count;
}

static json_t *json_of_statement(const struct printer *printer, const struct statement *statement)
{
    json_t *out = json_object(), *sides = json_array(), *prices = json_array(),
           *entries = json_array();
    int64_t net;
    const struct statement_side *debtor = debtor_side(statement, &net);

    for (int i = 0; i < SIDES; i++) {
        const struct statement_side *side = side_of(statement, i);
        json_t *sums = json_of_side(statement, side);

        json_set(sums, "confirmation_code",
                 json_text_or_null(code_of(printer->arena, statement, side)));
        json_array_append_new(sides, sums);
        VEC_EACH (price, side->prices)
            json_array_append_new(prices, json_of_price(side, price));
        VEC_EACH (line, side->lines)
            json_array_append_new(entries, json_of_line(printer, statement, side, line));
    }
    json_set(out, "other_site", json_text_or_null(statement->lent.borrower.name));
    json_set(out, "former_grid", json_boolean(statement->is_of_former_grid));
    json_set(out, "since", json_of_time(printer->statements->since_us));
    json_set(out, "until", json_of_time(printer->statements->until_us));
    json_set(out, "debtor", json_text_or_null(debtor ? debtor->borrower.name : ""));
    json_set(out, "creditor", json_text_or_null(debtor ? debtor->lender.name : ""));
    json_set(out, "net", json_of_money(net));
    json_set(out, "currency", json_text_or_null(statement->currency));
    json_set(out, "confirmed", json_boolean(!count_faults(statement)));
    json_set(out, "digest", json_string(digest_of(printer->arena, statement)));
    json_set(out, "sides", sides);
    json_set(out, "prices", prices);
    json_set(out, "entries", entries);
    return out;
}

/* Adds the statement's entries to the writer, or else its two sides. */
static void add_rows(const struct printer *printer, const struct statement *statement,
                     struct record_writer *writer, bool of_entries)
{
    const char *digest = of_entries ? "" : digest_of(printer->arena, statement);

    for (int i = 0; i < SIDES; i++) {
        const struct statement_side *side = side_of(statement, i);

        if (of_entries) {
            VEC_EACH (line, side->lines)
                record_writer_add(writer, json_of_line(printer, statement, side, line));
            continue;
        }

        json_t *row = json_of_side(statement, side);

        json_set(row, "digest", json_string(digest));
        record_writer_add(writer, row);
    }
}

static void print_table(const struct printer *printer, const struct statement *statement,
                        const char *columns, bool of_entries)
{
    struct record_writer writer;

    record_writer_start(&writer, RECORD_WRITER_TABLE, columns);
    add_rows(printer, statement, &writer, of_entries);
    record_writer_finish(&writer);
    putchar('\n');
}

/* The workers sign the price that the broker gave them, so only the lender can tell if it is right.
 */
static void print_prices(const struct statement *statement)
{
    struct record_writer writer;

    if (!statement->lent.prices.len && !statement->borrowed.prices.len)
        return;
    record_writer_start(&writer, RECORD_WRITER_TABLE,
                        "lender gpu_model >price >attempts >gpu_hours >charged");
    for (int i = 0; i < SIDES; i++)
        VEC_EACH (price, side_of(statement, i)->prices)
            record_writer_add(&writer, json_of_price(side_of(statement, i), price));
    record_writer_finish(&writer);
    putchar('\n');
}

static void print_notes(struct arena *arena, const struct statement *statement,
                        const struct statement_side *side)
{
    const char *lender = side->lender.name, *code = code_of(arena, statement, side);

    if (*code)
        print_text_line(arena_printf(
            arena,
            "Some lack only a valid signature, as after a site's key is replaced. If they are "
            "right, an operator of site %s runs 'gpool admin statement %s --confirm %s'.",
            lender, side->borrower.name, code));
    if (side->missing_receipts)
        print_text_line(arena_printf(
            arena,
            "The workers of site %s have signed %" PRIu64 " more receipt%s, for which nothing was "
            "charged. The broker has given up on, lost or left out those attempts.",
            lender, side->missing_receipts, plural(side->missing_receipts)));
    if (!shows_as_zero(side->undercharged))
        print_text_line(
            arena_printf(arena, "The receipts of site %s come to %s more than was charged.", lender,
                         money_label(side->undercharged, statement->currency).text));
}

static void print_checks(struct arena *arena, const struct statement *statement)
{
    int64_t unconfirmed = statement->lent.unconfirmed + statement->borrowed.unconfirmed;
    size_t shown = 0;

    if (!unconfirmed && !count_faults(statement)) {
        puts("Each charge matches a worker's receipt, and each credit an operator's signature.");
        return;
    }
    print_text_line(arena_printf(arena, "Entries of %s%s are NOT confirmed, and are left out.",
                                 money_label(unconfirmed, statement->currency).text,
                                 count_faults(statement) ? "" : " from before this period"));
    for (int i = 0; i < SIDES; i++)
        VEC_EACH (line, side_of(statement, i)->lines)
            if (line->fault && shown++ < MOST_FAULTS_SHOWN)
                print_text_line(arena_printf(
                    arena, "  entry %" PRIu64 " of site %s, of %s for %s: %s", line->entry->number,
                    side_of(statement, i)->lender.name, money_format(line->entry->amount).text,
                    *line->entry->account
                        ? name_to_grid(line->entry->account, side_of(statement, i)->lender.name,
                                       statement->lent.lender.name)
                              .text
                        : "no account",
                    line->fault));
}

static void print_statement(const struct printer *printer, const struct statement *statement)
{
    const struct statement_side *lent = &statement->lent, *borrowed = &statement->borrowed;
    struct arena *arena = printer->arena;
    int64_t net;
    const struct statement_side *debtor = debtor_side(statement, &net);

    if (statement->is_of_former_grid)
        print_text_line(arena_printf(
            arena, "When your site left a former grid, where it was named %s:", lent->lender.name));
    if (printer->lists_entries && lent->lines.len + borrowed->lines.len)
        print_table(printer, statement,
                    "lender >number at kind account >amount >job >gpus >elapsed_s >price signed_by "
                    "note",
                    true);
    print_prices(statement);
    print_table(
        printer, statement,
        arena_printf(arena,
                     "lender borrower >attempts >gpu_hours %s>charged %s>credited "
                     ">owed >unused_credit",
                     printer->statements->since_us ? ">brought_forward " : "",
                     lent->paid_by_lender || borrowed->paid_by_lender ? ">paid_by_lender " : ""),
        false);
    print_text_line(
        debtor
            ? arena_printf(arena, "%s owes %s %s.", debtor->borrower.name, debtor->lender.name,
                           money_label(net, statement->currency).text)
            : arena_printf(arena, "%s and %s owe each other nothing.",
                           side_of(statement, 0)->lender.name, side_of(statement, 1)->lender.name));
    print_checks(arena, statement);
    for (int i = 0; i < SIDES; i++)
        print_notes(arena, statement, side_of(statement, i));
    printf("The digest, which both sites get for this period, is %s.\n",
           digest_of(arena, statement));
}

static void print_csv(const struct printer *printer)
{
    struct record_writer writer;

    record_writer_start(
        &writer, RECORD_WRITER_CSV,
        printer->lists_entries
            ? "lender borrower >number at kind account >amount >job user >gpus gpu_model "
              ">elapsed_s >gpu_equivalents >price signed_by note problem"
            : "lender borrower >attempts >gpu_hours >brought_forward >charged >paid_by_lender "
              ">credited >owed >unused_credit >unconfirmed >undercharged >missing_receipts "
              "currency digest");
    VEC_EACH (statement, printer->statements->all)
        add_rows(printer, statement, &writer, printer->lists_entries);
    record_writer_finish(&writer);
}

static bool is_blank(const struct statement_side *side)
{
    return !side->lines.len && !side->brought_forward && !side->unconfirmed;
}

size_t statements_print(const struct statements *statements, enum record_writer_form form,
                        bool lists_entries)
{
    const struct printer *printer =
        &(struct printer){&statements->context->arena, statements, form, lists_entries};
    size_t faults = 0, count = 0;

    VEC_EACH (statement, printer->statements->all) {
        if (form == RECORD_WRITER_TABLE && !statements->only_site && is_blank(&statement->lent) &&
            is_blank(&statement->borrowed))
            continue;
        faults += count_faults(statement);
        if (printer->form == RECORD_WRITER_TABLE && count)
            putchar('\n');
        if (printer->form == RECORD_WRITER_TABLE)
            print_statement(printer, statement);
        else if (printer->form == RECORD_WRITER_JSON)
            json_print_item(count, json_of_statement(printer, statement));
        count++;
    }
    if (printer->form == RECORD_WRITER_JSON)
        json_end_list(count);
    else if (printer->form == RECORD_WRITER_CSV)
        print_csv(printer);
    else if (!count)
        puts("Your site has no charges or credits with another site, so nothing is owed.");
    return faults;
}
