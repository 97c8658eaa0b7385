/* gpool join: makes a key and joins a grid with a token, or changes the broker's address. */
#include "proto/net/join.h"
#include "base/log.h"
#include "base/os/address.h"
#include "base/os/process.h"
#include "proto/auth/token.h"
#include "proto/net/catch_up.h"
#include "tools/gpool/commands.h"
#include "tools/gpool/move.h"
#include "tools/gpool/notice.h"
#include "tools/print/json_out.h"

static bool join_grid(struct context *context, struct member *member, const char *folder,
                      struct join_request *joining)
{
    struct error *error = &context->error;

    if (text_is_move_notice(joining->token))
        return notice_follow(context, member, folder, joining->token) &&
               (!joining->address || member_set_address(member, folder, joining->address, error));
    if (!member_exists(folder))
        return join_with_token(member, folder, joining, error);
    if (!member_load(member, folder, error))
        return false;

    const Token *token = token_parse(&context->arena, joining->token, error);

    if (!token || !catch_up_with_token(member, folder, token, joining->address, error))
        return false;
    if (member_knows_grid(member, token->grid->broker_key))
        return join_again(member, folder, joining->token,
                          join_is_needed_again(member, joining->token), error);

    const char *advice = "set GPOOL_HOME to another folder";

    if (!token->site_key.len)
        advice = "to bring that grid along, one of its operators must use this token; to found a "
                 "new, empty site, set GPOOL_HOME to another folder";
    else if (member->identity.holder->role == ROLE__ROLE_OPERATOR)
        advice = "set GPOOL_HOME to another folder, or to bring your grid along, ask for a token "
                 "from 'gpool admin invite site'";
    return FAIL(error, "%s already belongs to %s in the grid at %s; %s", folder,
                member->identity.holder->name, member->membership->grid->address, advice);
}

/* Returns the token if this folder's operator is to bring their whole grid along, or else NULL. */
static const Token *token_for_move(struct context *context, const char *folder,
                                   const struct join_request *joining)
{
    struct member member = {0};
    struct error error;
    Token *token = member_exists(folder) && member_load(&member, folder, &error)
                       ? token_parse(&context->arena, joining->token, &error)
                       : NULL;

    if (token && joining->address)
        token->grid->address = (char *)joining->address;
    token = token && token_moves_site(&context->arena, &member, token) ? token : NULL;
    member_free(&member);
    return token;
}

enum {
    BROKER,
    NAME,
    DISCARD_OUTPUTS,
    CANCEL,
    FORCE,
    AS_JSON,
    FLAG_COUNT
};

static const struct flag flags[FLAG_COUNT] = {
    [BROKER] = {"broker", 0, "HOST:PORT",
                "connect to this address; without a token, change the saved one"},
    [NAME] = {"name", 0, "NAME", "your name, as a new site's first operator (default: login name)"},
    [DISCARD_OUTPUTS] = DISCARD_OUTPUTS_FLAG,
    [CANCEL] = CANCEL_FLAG,
    [FORCE] = FORCE_FLAG,
    [AS_JSON] = JSON_FLAG,
};

static const struct usage usage = {
    "gpool join",
    "TOKEN | --broker HOST:PORT",
    "Join a grid with a token from 'gpool admin invite'. This makes a key in GPOOL_HOME, and\n"
    "the key never leaves that folder. Give - as the token to read it from standard input.\n"
    "If your site has moved, give the text from 'gpool admin notice' in place of a token.\n"
    "If you operate a grid already, a token for a site moves your whole grid into the other,\n"
    "with its users, workers, rules, balances and usage, but without its finished jobs and their\n"
    "logs. If that is interrupted, run it again.",
    "gpool join \"$TOKEN\"",
    flags,
    FLAG_COUNT};

static void report(const struct member *member, bool has_token, bool as_json)
{
    const Claim *self = member->identity.holder;
    struct fingerprint fingerprint = site_fingerprint(member->identity.site->key.data);
    const char *site = member->identity.site->name, *at = member->membership->grid->address;

    if (as_json)
        json_print(json_pack("{ssssssssso}", "user", self->name, "role", role_name(self->role),
                             "site", site, "fingerprint", fingerprint.text, "address",
                             json_text_or_null(at)));
    else
        log_line("you are %s %s of site %s, in the grid at %s", role_name(self->role), self->name,
                 site, at);
    if (!as_json && has_token && member->identity.issuer == member->identity.site)
        log_line("the site's fingerprint is %s; give it to the operators of other sites, who "
                 "check it when they trust yours",
                 fingerprint.text);
}

int command_join(struct context *context, int argc, char **argv)
{
    const char *values[FLAG_COUNT] = {0};
    struct operands token = flags_parse(&usage, argc, argv, values, 0, 1);
    struct move_options options = {values[DISCARD_OUTPUTS], values[CANCEL], values[FORCE],
                                   values[AS_JSON]};
    struct path folder = member_user_folder();
    struct member member = {0};
    struct address address;

    if (values[BROKER] && !address_parse(values[BROKER], &address, &context->error))
        usage_bad_value(&usage, BROKER, &context->error);
    if (values[FORCE] && !values[CANCEL])
        usage_error(&usage, "--force goes with --cancel");
    if (!token.count && values[CANCEL])
        return join_with_grid(context, NULL, options);
    if (!token.count && (!values[BROKER] || !member_exists(folder.text)))
        usage_error(&usage,
                    "the token is missing; an operator makes one with 'gpool admin invite'");

    struct join_request joining = {token.words[0], values[BROKER],
                                   values[NAME] ? values[NAME] : account_name()};

    if (token.count &&
        !(joining.token = token_argument(&context->arena, joining.token, &context->error)))
        return context_fail(context);

    const Token *moving = token.count ? token_for_move(context, folder.text, &joining) : NULL;

    if (moving)
        return join_with_grid(context, moving, options);
    if (values[CANCEL] || values[DISCARD_OUTPUTS])
        usage_error(&usage, "--%s is for an operator who moves their grid with a token for a site",
                    flags[values[CANCEL] ? CANCEL : DISCARD_OUTPUTS].name);

    bool joined =
        token.count ? join_grid(context, &member, folder.text, &joining)
                    : member_load(&member, folder.text, &context->error) &&
                          member_set_address(&member, folder.text, values[BROKER], &context->error);

    if (joined)
        report(&member, token.count, values[AS_JSON]);
    member_free(&member);
    return joined ? EXIT_SUCCESS : context_fail(context);
}
