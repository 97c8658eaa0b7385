/* gpool admin invite and gpool join. */
#include <stdio.h>
#include <string.h>

#include "base/log.h"
#include "base/os/address.h"
#include "base/os/process.h"
#include "base/parse/units.h"
#include "base/text.h"
#include "proto/auth/token.h"
#include "tools/print/json.h"
#include "tools/submit/context.h"

enum {
    MOST_USES = 100000
};
enum {
    OPERATOR,
    USES,
    REPLACE,
    OFF,
    EXPIRES,
    JSON,
    INVITE_FLAG_COUNT
};

static const struct flag invite_flags[INVITE_FLAG_COUNT] = {
    [OPERATOR] = {"operator", 0, NULL,
                  "make the user an operator, who can invite others and manage jobs"},
    [REPLACE] = {"replace", 0, NULL, "give an existing user or site a new key"},
    [OFF] = {"off", 0, NULL, "with local: stop letting accounts join without a token"},
    [USES] = {"uses", 0, "N", "how many workers may join with the token (default: 1)"},
    [EXPIRES] = {"expires", 0, "TIME", "how long the token is valid (default: 7d)"},
    [JSON] = JSON_FLAG,
};

static const struct usage invite_usage = {
    "gpool admin invite",
    "user NAME [--operator] | worker [--uses N] | site NAME | local",
    "Print a token with which a user or a worker joins your site, or another lab joins the\n"
    "grid as a new site. Keep the token secret until it is used. With 'local', every account\n"
    "on the broker's machine can join without a token.",
    "gpool admin invite user alice",
    invite_flags,
    INVITE_FLAG_COUNT,
};

static struct invitation parse_invitation(struct operands words, const char **values)
{
    struct invitation invitation = {ROLE__ROLE_WORKER, "", 1, TOKEN_LIFETIME_S};
    const char *kind = words.words[0];
    struct error error;

    bool is_site = strcmp(kind, "site") == 0 && !values[OPERATOR];

    if ((is_site || strcmp(kind, "user") == 0) && words.count == 2 && !values[USES] &&
        !values[OFF]) {
        invitation.role = is_site            ? ROLE__ROLE_SITE
                          : values[OPERATOR] ? ROLE__ROLE_OPERATOR
                                             : ROLE__ROLE_USER;
        invitation.replaces = values[REPLACE] != NULL;
        invitation.name = words.words[1];
        if (!text_is_name(invitation.name))
            usage_error(&invite_usage, "'%s' cannot be a name; " NAME_RULE, invitation.name);
    } else if (strcmp(kind, "worker") != 0 || words.count != 1 || values[OPERATOR] ||
               values[REPLACE] || values[OFF]) {
        usage_error(&invite_usage, "write one of: %s", invite_usage.synopsis);
    }
    if (values[USES] && !parse_count(values[USES], 1, MOST_USES, &invitation.uses, &error))
        usage_bad_value(&invite_usage, USES, &error);
    if (values[EXPIRES] && !parse_duration_s(values[EXPIRES], &invitation.lifetime_s, &error))
        usage_bad_value(&invite_usage, EXPIRES, &error);
    if (!invitation.lifetime_s)
        usage_error(&invite_usage, "--expires: a token must expire; give a time like 30d");
    return invitation;
}

static int invite_local(struct context *context, struct operands words, const char **values)
{
    if (words.count != 1 || values[OPERATOR] || values[USES] || values[REPLACE] || values[EXPIRES])
        usage_error(&invite_usage, "'local' takes no name, and no option but --off");

    struct client *client = context_client(context);

    if (!client || !client_set_local_login(client, &context->arena, !values[OFF], &context->error))
        return context_fail(context);
    if (values[JSON])
        json_print(json_pack("{sb}", "local", !values[OFF]));
    else
        log_line(values[OFF] ? "accounts now need a token to join; those that have already joined "
                               "stay until 'gpool admin revoke'"
                             : "every account on the broker's machine, except root, now joins when "
                               "it first runs gpool");
    return EXIT_SUCCESS;
}

int command_invite(struct context *context, int argc, char **argv)
{
    const char *values[INVITE_FLAG_COUNT] = {0};
    struct operands words = flags_parse(&invite_usage, argc, argv, values, 1, 2);

    if (strcmp(words.words[0], "local") == 0)
        return invite_local(context, words, values);

    struct invitation invitation = parse_invitation(words, values);
    struct client *client = context_client(context);
    const char *token =
        client ? client_invite(client, &context->arena, &invitation, &context->error) : NULL;

    if (!token)
        return context_fail(context);
    token_warn_if_loopback(client->public_address);
    if (values[JSON])
        json_print(json_pack("{ssso}", "token", token, "address",
                             json_text_or_null(client->public_address)));
    else
        puts(token);
    return EXIT_SUCCESS;
}

static bool join_grid(struct context *context, struct member *member, const char *folder,
                      struct joining *joining)
{
    struct error *error = &context->error;

    if (!(joining->token = token_argument(&context->arena, joining->token, error)))
        return false;
    if (!member_exists(folder))
        return member_join(member, folder, joining, error);
    if (!member_load(member, folder, error))
        return false;

    const Token *token = token_parse(&context->arena, joining->token, error);

    if (!token)
        return false;
    if (blob_equal(token->grid->broker_key, member->membership->grid->broker_key))
        return member_rejoin(member, folder, joining->token,
                             member_is_forgotten(member, joining->token), error);
    return FAIL(error,
                "%s already belongs to %s in the grid at %s; set GPOOL_HOME to another folder",
                folder, member->identity.holder->name, member->membership->grid->address);
}

int command_join(struct context *context, int argc, char **argv)
{
    enum {
        BROKER,
        NAME,
        AS_JSON,
        FLAG_COUNT
    };
    static const struct flag flags[FLAG_COUNT] = {
        [BROKER] = {"broker", 0, "HOST:PORT",
                    "connect to this address; without a token, change the saved one"},
        [NAME] = {"name", 0, "NAME",
                  "your name, as a new site's first operator (default: login name)"},
        [AS_JSON] = JSON_FLAG,
    };
    static const struct usage usage = {
        "gpool join",
        "TOKEN | --broker HOST:PORT",
        "Join a grid with a token from 'gpool admin invite'. This makes a key in GPOOL_HOME, and\n"
        "the key never leaves that folder. Give - as the token to read it from standard input.",
        "gpool join \"$TOKEN\"",
        flags,
        FLAG_COUNT};
    const char *values[FLAG_COUNT] = {0};
    struct operands token = flags_parse(&usage, argc, argv, values, 0, 1);
    struct path folder = member_user_folder();
    struct member member = {0};
    struct address address;

    if (values[BROKER] && !address_parse(values[BROKER], &address, &context->error))
        usage_bad_value(&usage, BROKER, &context->error);
    if (!token.count && (!values[BROKER] || !member_exists(folder.text)))
        usage_error(&usage,
                    "the token is missing; an operator makes one with 'gpool admin invite'");

    struct joining joining = {token.words[0], values[BROKER],
                              values[NAME] ? values[NAME] : account_name()};
    bool joined =
        token.count ? join_grid(context, &member, folder.text, &joining)
                    : member_load(&member, folder.text, &context->error) &&
                          member_set_address(&member, folder.text, values[BROKER], &context->error);

    if (joined) {
        const Claim *self = member.identity.holder;
        struct fingerprint fingerprint = site_fingerprint(member.identity.site->key.data);
        const char *site = member.identity.site->name, *at = member.membership->grid->address;

        if (values[AS_JSON])
            json_print(json_pack("{ssssssssso}", "user", self->name, "role", role_name(self->role),
                                 "site", site, "fingerprint", fingerprint.text, "address",
                                 json_text_or_null(at)));
        else
            log_line("you are %s %s of site %s, in the grid at %s", role_name(self->role),
                     self->name, site, at);
        if (!values[AS_JSON] && token.count && member.identity.issuer == member.identity.site)
            log_line("the site's fingerprint is %s; give it to the operators of other sites, who "
                     "check it when they trust yours",
                     fingerprint.text);
    }
    member_free(&member);
    return joined ? EXIT_SUCCESS : context_fail(context);
}
