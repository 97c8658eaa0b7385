/*
 * gpool admin invite: prints a token for a new user, worker or site, or lets local accounts join.
 */
#include <stdio.h>
#include <string.h>

#include "base/log.h"
#include "base/parse/units.h"
#include "base/text.h"
#include "proto/auth/token.h"
#include "tools/client/invitations.h"
#include "tools/gpool/commands.h"
#include "tools/print/json_out.h"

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
