/* gpool admin statement: prints who owes whom. */
#include <inttypes.h>
#include <sodium.h>
#include <string.h>

#include "proto/model/ledger.h"
#include "proto/model/money.h"
#include "tools/gpool/commands.h"
#include "tools/gpool/statement.h"
#include "tools/print/record_writer.h"
#include "tools/submit/arguments.h"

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

/* Returns the side whose borrower owes on balance, or NULL if the two are even. */
static const struct statement_side *debtor_side(const struct statement *statement, int64_t *net)
{
    int64_t difference = owed_by(&statement->lent) - owed_by(&statement->borrowed);

    *net = llabs(difference);
    return !difference ? NULL : difference > 0 ? &statement->lent : &statement->borrowed;
}

/* The digest covers both sites' keys, what is brought forward, and each entry of the period. */
static const char *digest_of(struct arena *arena, const struct statement *statement)
{
    char *text = arena_alloc(arena, 2 * DIGEST_BYTES + 1);
    struct buffer content = {0};

    for (int i = 0; i < SIDES; i++) {
        const struct statement_side *side = side_of(statement, i);

        buffer_printf(&content, "%s %" PRId64 " %" PRId64 " %zu\n", side->lender.name,
                      side->brought_forward, side->unconfirmed, side->lines.len);
        buffer_add(&content, side->lender.key.data, side->lender.key.len);
        VEC_EACH (line, side->lines) {
            buffer_add(&content, line->hash.bytes, HASH_BYTES);
            buffer_add_text(&content, line->fault ? "?" : "=");
        }
    }

    struct hash digest = hash_of("gpool statement", blob_of(content.data, content.len));

    buffer_free(&content);
    return sodium_bin2hex(text, 2 * DIGEST_BYTES + 1, digest.bytes, DIGEST_BYTES);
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
    json_set(out, "currency", json_text_or_null(statement->currency));
    return out;
}

static void set_receipt(json_t *out, const Receipt *receipt)
{
    json_set(out, "user", json_text_or_null(receipt ? receipt->user : ""));
    json_set(out, "gpus", receipt ? json_integer(receipt->gpus) : json_null());
    json_set(out, "gpu_model", json_text_or_null(receipt ? receipt->gpu_model : ""));
    json_set(out, "elapsed_s",
             receipt ? json_real((double)receipt->ran_us / (double)SECOND_US) : json_null());
    json_set(out, "gpu_equivalents",
             receipt ? json_integer(receipt->terms->gpu_equivalents) : json_null());
    json_set(out, "price", receipt ? json_of_money(receipt->terms->price) : json_null());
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
    json_set(out, "account",
             json_text_or_null(
                 name_to_grid(entry->account, side->lender.name, statement->first_site).text));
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
    json_t *out = json_object(), *sides = json_array(), *entries = json_array();
    int64_t net;
    const struct statement_side *debtor = debtor_side(statement, &net);

    for (int i = 0; i < SIDES; i++) {
        const struct statement_side *side = side_of(statement, i);

        json_array_append_new(sides, json_of_side(statement, side));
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
                    line->entry->account, line->fault));
}

static void print_statement(const struct printer *printer, const struct statement *statement)
{
    const struct statement_side *lent = &statement->lent, *borrowed = &statement->borrowed;
    struct arena *arena = printer->arena;
    int64_t net;
    const struct statement_side *debtor = debtor_side(statement, &net);
    const char *where = statement->is_of_former_grid ? ", from a grid that your site has left" : "";

    if (printer->lists_entries && lent->lines.len + borrowed->lines.len)
        print_table(printer, statement,
                    "lender >number at kind account >amount >job >gpus >elapsed_s >price signed_by "
                    "note",
                    true);
    print_table(
        printer, statement,
        arena_printf(arena,
                     "lender borrower >attempts >gpu_hours %s>charged %s>credited "
                     ">owed >unused_credit",
                     printer->statements->since_us ? ">brought_forward " : "",
                     lent->paid_by_lender || borrowed->paid_by_lender ? ">paid_by_lender " : ""),
        false);
    print_text_line(debtor ? arena_printf(arena, "%s owes %s %s%s.", debtor->borrower.name,
                                          debtor->lender.name,
                                          money_label(net, statement->currency).text, where)
                           : arena_printf(arena, "%s and %s owe each other nothing%s.",
                                          side_of(statement, 0)->lender.name,
                                          side_of(statement, 1)->lender.name, where));
    print_checks(arena, statement);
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
              ">credited >owed >unused_credit >unconfirmed currency digest");
    VEC_EACH (statement, printer->statements->all)
        add_rows(printer, statement, &writer, printer->lists_entries);
    record_writer_finish(&writer);
}

/* Returns how many entries of the period are not confirmed. */
static size_t print_statements(const struct printer *printer)
{
    size_t faults = 0, count = 0;

    VEC_EACH (statement, printer->statements->all) {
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
        puts("The grid has no other site, so nothing is owed.");
    return faults;
}

enum {
    SINCE,
    UNTIL,
    ENTRIES,
    CSV,
    JSON,
    FLAG_COUNT
};

static const struct flag flags[FLAG_COUNT] = {
    [SINCE] = {"since", 0, "DATE", "from this moment, like 2027-03-01 or now-7days"},
    [UNTIL] = {"until", 0, "DATE", "up to this moment; a date means its start"},
    [ENTRIES] = {"entries", 0, NULL, "list each attempt that was charged, and each credit"},
    [CSV] = {"csv", 0, NULL, "print CSV: the sums, or with --entries the entries"},
    [JSON] = JSON_FLAG,
};

static const struct usage usage = {
    "gpool admin statement",
    "[SITE] [OPTIONS]",
    "Say what your site and another owe each other: what each has charged the other's users, less\n"
    "what it has credited them. Each charge is checked against its worker's signed receipt, and\n"
    "each credit against its operator's signature. The exit status is 1 if a check fails. The\n"
    "other site's operator gets the same figures and the same digest.",
    "gpool admin statement lab-b --since 2027-03-01 --until 2027-04-01",
    flags,
    FLAG_COUNT};

int command_statement(struct context *context, int argc, char **argv)
{
    const char *values[FLAG_COUNT] = {0};
    struct operands operands = flags_parse(&usage, argc, argv, values, 0, 1);
    struct statements statements = {context, operands.count ? operands.words[0] : NULL};
    struct printer printer = {&context->arena, &statements,
                              values[CSV]    ? RECORD_WRITER_CSV
                              : values[JSON] ? RECORD_WRITER_JSON
                                             : RECORD_WRITER_TABLE,
                              values[ENTRIES]};

    if (values[CSV] && values[JSON])
        usage_error(&usage, "give --csv or --json, not both");
    moment_flag_parse(&usage, values, SINCE, TENSE_PAST, &statements.since_us);
    moment_flag_parse(&usage, values, UNTIL, TENSE_PAST, &statements.until_us);
    if (values[UNTIL] && statements.until_us <= statements.since_us)
        usage_error(&usage, "--until must come after --since; a date means its start");

    bool is_read = statements_read(&statements);
    size_t faults = is_read ? print_statements(&printer) : 0;

    statements_free(&statements);
    if (faults)
        error_set(&context->error, "no signature confirms %zu of the statement's entries", faults);
    return is_read && !faults ? EXIT_SUCCESS : context_fail(context);
}
