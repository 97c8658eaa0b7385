/* gpool admin leave, and gpool join for a whole grid: their options and what they report. */
#include "tools/gpool/move.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/log.h"
#include "base/os/address.h"
#include "base/parse/units.h"
#include "proto/auth/token.h"
#include "proto/net/site_pipe.h"
#include "tools/gpool/commands.h"
#include "tools/move/move.h"
#include "tools/move/own_folder.h"
#include "tools/print/json_out.h"

bool token_moves_site(struct arena *arena, const struct member *member, const Token *token)
{
    if (token->site_key.len || member->identity.holder->role != ROLE__ROLE_OPERATOR)
        return false;
    if (!blob_equal(token->grid->broker_key, member->membership->grid->broker_key))
        return true;

    /* A token of the operator's own grid moves the site only to finish or repeat its move. */
    struct destination destination;
    ArrivalRequest status = ARRIVAL_REQUEST__INIT;

    destination_of_token(&destination, token);

    const Arrival *arrival =
        member->membership->n_former
            ? destination_ask(&destination, arena, &status, &(struct error){""})
            : NULL;
    bool has_moved_it =
        arrival && (move_was_lost(member, arrival) ||
                    blob_equal(arrival->token_key,
                               key_blob(destination.client.connection_keys.transport_public)));

    destination_close(&destination);
    return has_moved_it;
}

static bool confirm(struct error *error)
{
    char answer[16] = "";

    log_line("the site's finished jobs stay behind: after the move, 'gpool show', 'gpool logs' and "
             "'gpool fetch' no longer find them; their output files and their usage are kept");
    if (!isatty(STDIN_FILENO) || !isatty(STDERR_FILENO))
        return true;
    fputs("Move the site now? [y/N] ", stderr);
    return (fgets(answer, sizeof(answer), stdin) && (*answer == 'y' || *answer == 'Y')) ||
           FAIL(error, "nothing was changed");
}

static const ArrivalCounts *counts_of(const struct move *move)
{
    static const ArrivalCounts none = ARRIVAL_COUNTS__INIT;

    return move->arrival->counts ? move->arrival->counts : &none;
}

static json_t *json_of_move(const struct move *move)
{
    const struct member *member = &move->client->member;
    const ArrivalCounts *counts = counts_of(move);

    return json_pack(
        "{ssssssssso s{sIsIsIsIsIsIsI}}", "user", member->identity.holder->name, "role",
        role_name(member->identity.holder->role), "site", member->identity.site->name,
        "fingerprint", site_fingerprint(member->identity.site->key.data).text, "address",
        json_text_or_null(member->membership->grid->address), "moved", "users",
        (json_int_t)counts->users, "workers", (json_int_t)counts->workers, "invitations",
        (json_int_t)counts->invitations, "reservations", (json_int_t)counts->reservations,
        "ledger_entries", (json_int_t)counts->ledger_entries, "attempts",
        (json_int_t)counts->attempts, "left_behind", (json_int_t)counts->members_left_behind);
}

static void say_what_came(const struct move *move)
{
    const ArrivalCounts *counts = counts_of(move);

    log_line("it has brought %" PRIu64 " user%s, %" PRIu64 " worker%s, its rules and balances, and "
             "the usage of %" PRIu64 " attempt%s",
             counts->users, plural(counts->users), counts->workers, plural(counts->workers),
             counts->attempts, plural(counts->attempts));
}

static void warn_of_what_stayed(const struct move *move)
{
    uint64_t left_behind = counts_of(move)->members_left_behind;

    if (move->warning)
        log_line("warning: %s", move->warning);
    if (left_behind)
        log_line("warning: %" PRIu64 " member%s had not joined again since the site's key was "
                 "replaced; invite them, and have them use a new folder",
                 left_behind, plural(left_behind));
    if (move->had_local_login)
        log_line("warning: accounts that have joined by local login have come along, but new ones "
                 "now need 'gpool admin invite user'");
}

static int cancel(struct context *context, struct move *move, struct move_options options)
{
    bool is_cancelled = move_cancel(move, options.by_force);

    if (move->destination)
        destination_close(move->destination);
    context->error = move->error;
    if (!is_cancelled)
        return context_fail(context);

    const char *site = move->client->member.identity.site->name;

    if (options.as_json)
        json_print(json_pack("{sssb}", "site", site, "cancelled", true));
    else
        log_line("site %s is open, and stays in the grid at %s", site,
                 move->client->member.membership->grid->address);
    return EXIT_SUCCESS;
}

static bool run(struct context *context, struct move *move)
{
    bool has_moved = move_run(move);

    destination_close(move->destination);
    context->error = move->error;
    return has_moved;
}

static struct client *operator_client(struct context *context)
{
    struct client *client = context_open_client(context);

    return client && client_has_own_key(client, "move a site", &context->error) ? client : NULL;
}

int join_with_grid(struct context *context, const Token *token, struct move_options options)
{
    struct destination destination;
    struct move move = {operator_client(context), token ? &destination : NULL, &context->arena,
                        options.discards_outputs, confirm};

    if (!move.client)
        return context_fail(context);
    if (token)
        destination_of_token(&destination, token);
    if (options.cancels)
        return cancel(context, &move, options);
    if (!run(context, &move))
        return context_fail(context);

    const struct member *member = &move.client->member;

    if (options.as_json) {
        json_print(json_of_move(&move));
    } else {
        log_line("your grid is now site %s, in the grid at %s", member->identity.site->name,
                 member->membership->grid->address);
        say_what_came(&move);
        log_line("it lends nothing until you run 'gpool admin trust'; the queue's policy and the "
                 "hook are now that grid's");
        log_line("keep the old broker running until 'gpool status' shows that all members have "
                 "followed; 'gpool admin notice' prints a text for those who come later");
        log_line("the site's fingerprint is %s; give it to the operators of other sites, who check "
                 "it when they trust yours",
                 site_fingerprint(member->identity.site->key.data).text);
    }
    warn_of_what_stayed(&move);
    return EXIT_SUCCESS;
}

static void report_leave(const struct move *move, const char *state, bool as_json)
{
    const struct member *member = &move->client->member;
    const char *address = member->membership->grid->address;
    struct path rules = path_format("%s/" OWN_RULES_FILE, state);
    struct address parsed;

    if (as_json) {
        json_t *out = json_of_move(move);

        json_set(out, "state", json_text_or_null(state));
        json_set(out, "rules", json_text_or_null(rules.text));
        json_print(out);
    } else {
        log_line("site %s has left the grid, and its members now look for their own broker at %s",
                 member->identity.site->name, address);
        say_what_came(move);
        log_line("start that broker with 'gpool up --broker-state %s', or in the foreground with "
                 "'gpool-broker --state %s --config %s'",
                 state, state, rules.text);
    }
    if (address_parse(address, &parsed, &(struct error){""}) && address_is_loopback(&parsed))
        log_line("warning: only members on this machine can reach %s", address);
    warn_of_what_stayed(move);
}

enum {
    TO,
    LISTEN,
    ADVERTISE,
    DISCARD_OUTPUTS,
    CANCEL,
    FORCE,
    AS_JSON,
    FLAG_COUNT
};

static const struct flag flags[FLAG_COUNT] = {
    [TO] = {"to", 0, "DIR", "a new folder, which becomes the --state of the site's own broker"},
    [LISTEN] = {"listen", 0, "HOST:PORT", "where that broker will listen (default: port 7717)"},
    [ADVERTISE] = {"advertise", 0, "HOST:PORT", "the address at which the members will reach it"},
    [DISCARD_OUTPUTS] = DISCARD_OUTPUTS_FLAG,
    [CANCEL] = CANCEL_FLAG,
    [FORCE] = FORCE_FLAG,
    [AS_JSON] = JSON_FLAG,
};

static const struct usage usage = {
    "gpool admin leave",
    "--to DIR [OPTIONS]",
    "Take your site out of this grid, with its users, workers, rules, balances and usage, into\n"
    "the state folder of a broker of its own. Its members follow by themselves once you start\n"
    "that broker. The site must have no unfinished jobs, and its finished jobs and their logs\n"
    "stay behind. If this is interrupted, run it again.",
    "gpool admin leave --to /var/lib/gpool --listen 0.0.0.0:7717 --advertise big1.example.org:7717",
    flags,
    FLAG_COUNT};

static void check_flags(const char **values)
{
    struct address address;
    struct error error;

    if (values[TO] ? !*values[TO] : !values[CANCEL])
        usage_error(&usage, "--to DIR is missing");
    if (values[FORCE] && !values[CANCEL])
        usage_error(&usage, "--force goes with --cancel");
    for (int flag = LISTEN; flag <= ADVERTISE; flag++) {
        if (!values[flag])
            continue;
        if (!address_parse(values[flag], &address, &error) ||
            (!address.port &&
             !FAIL(&error, "the members must be told a port, so it cannot be 0")) ||
            (flag == ADVERTISE && address_is_wildcard(&address) &&
             !FAIL(&error, "give the name or address by which the members know that machine")))
            usage_bad_value(&usage, flag, &error);
    }
}

int command_leave(struct context *context, int argc, char **argv)
{
    const char *values[FLAG_COUNT] = {0};
    struct destination destination;

    flags_parse(&usage, argc, argv, values, 0, 0);
    check_flags(values);

    struct move_options options = {values[DISCARD_OUTPUTS], values[CANCEL], values[FORCE],
                                   values[AS_JSON]};
    struct path state = path_absolute(values[TO] ? values[TO] : ".");
    struct move move = {operator_client(context), values[TO] ? &destination : NULL, &context->arena,
                        options.discards_outputs, confirm};

    if (!move.client || (values[TO] && !own_folder_check(state.text, &context->error)))
        return context_fail(context);

    const struct member *member = &move.client->member;
    struct address_text usual =
        own_folder_default_listen(member->membership->grid->address, values[ADVERTISE]);

    destination_of_folder(&destination,
                          (struct own_broker){state.text, member->identity.site->name,
                                              values[LISTEN], values[ADVERTISE], usual.text});
    if (options.cancels)
        return cancel(context, &move, options);
    if (!run(context, &move))
        return context_fail(context);
    report_leave(&move, state.text, options.as_json);
    return EXIT_SUCCESS;
}
