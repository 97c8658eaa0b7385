/* gpool admin statement: says who owes whom, and lets a lender confirm its entries. */
#include <sodium.h>
#include <string.h>

#include "tools/gpool/commands.h"
#include "tools/gpool/statement.h"
#include "tools/submit/arguments.h"

enum {
    SINCE,
    UNTIL,
    ENTRIES,
    CONFIRM,
    CSV,
    JSON,
    FLAG_COUNT
};

static const struct flag flags[FLAG_COUNT] = {
    [SINCE] = {"since", 0, "DATE", "from this moment, like 2027-03-01 or now-7days"},
    [UNTIL] = {"until", 0, "DATE", "up to this moment; a date means its start"},
    [ENTRIES] = {"entries", 0, NULL, "list each attempt and each credit"},
    [CONFIRM] = {"confirm", 0, "CODE",
                 "accept your site's entries for which a statement gave this code"},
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

/* The code must be that of an entry which this machine has just read and found confirmable. */
static bool send_confirmation(const struct statements *statements, blob code)
{
    struct context *context = statements->context;

    VEC_EACH (statement, statements->all)
        VEC_EACH (line, statement->lent.lines) {
            Confirmation confirmation = CONFIRMATION__INIT;

            if (statement->is_of_former_grid || !line->is_confirmable ||
                memcmp(line->chain.bytes, code.data, code.len) != 0)
                continue;
            confirmation.broker_key = statement->broker_key;
            confirmation.borrower = (char *)statement->lent.borrower.name;
            confirmation.code = code;

            Signed *proof = signed_make(&context->arena, &context->client.member.keys,
                                        PURPOSE_CONFIRMATION, &confirmation);

            return context_ask(context, MESSAGE_OF(CONFIRM_ENTRIES, confirm_entries, proof),
                               MESSAGE__BODY_LEDGER) != NULL;
        }
    return FAIL(&context->error, "no unconfirmed entry of your site's ledger has that code; run "
                                 "the command without --confirm to see what is left");
}

static bool confirm(struct context *context, const char *site, const char *typed)
{
    struct statements whole = {context, site};
    uint8_t code[CONFIRMATION_CODE_BYTES];
    size_t len;

    if (sodium_hex2bin(code, sizeof(code), typed, strlen(typed), NULL, &len, NULL) != 0 ||
        len != sizeof(code))
        usage_error(&usage, "--confirm takes the code that a statement has printed");

    bool is_sent = statements_read(&whole) && send_confirmation(&whole, blob_of(code, len));

    statements_free(&whole);
    return is_sent;
}

int command_statement(struct context *context, int argc, char **argv)
{
    const char *values[FLAG_COUNT] = {0};
    struct operands operands = flags_parse(&usage, argc, argv, values, 0, 1);
    struct statements statements = {context, operands.count ? operands.words[0] : NULL};
    enum record_writer_form form = values[CSV]    ? RECORD_WRITER_CSV
                                   : values[JSON] ? RECORD_WRITER_JSON
                                                  : RECORD_WRITER_TABLE;

    if (values[CSV] && values[JSON])
        usage_error(&usage, "give --csv or --json, not both");
    moment_flag_parse(&usage, values, SINCE, TENSE_PAST, &statements.since_us);
    moment_flag_parse(&usage, values, UNTIL, TENSE_PAST, &statements.until_us);
    if (values[UNTIL] && statements.until_us <= statements.since_us)
        usage_error(&usage, "--until must come after --since; a date means its start");
    if (values[CONFIRM] && !confirm(context, statements.only_site, values[CONFIRM]))
        return context_fail(context);

    bool is_read = statements_read(&statements);
    size_t faults = is_read ? statements_print(&statements, form, values[ENTRIES]) : 0;

    statements_free(&statements);
    if (faults)
        error_set(&context->error, "no signature confirms %zu of the statement's entries", faults);
    return is_read && !faults ? EXIT_SUCCESS : context_fail(context);
}
