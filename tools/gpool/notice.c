#include "tools/gpool/notice.h"

#include <stdio.h>

#include "base/log.h"
#include "proto/net/catch_up.h"
#include "tools/client/absent_members.h"
#include "tools/gpool/commands.h"
#include "tools/print/json_out.h"

const AbsentMembers *context_absent_members(struct context *context)
{
    struct client *client = &context->client;

    if (!context->client_is_open || client->connection.state != CONNECTION_UP ||
        !client->member.membership->grid->move_count || client->credential ||
        client->member.identity.holder->role != ROLE__ROLE_OPERATOR)
        return NULL;
    return absent_members_ask(&client->connection, &context->arena);
}

static json_t *json_of_names(char *const *names, size_t count)
{
    json_t *list = json_array();

    for (size_t i = 0; i < count; i++)
        json_array_append_new(list, json_text_or_null(names[i]));
    return list;
}

json_t *json_of_absent_members(const AbsentMembers *absent)
{
    return json_pack("{sosososIsI}", "users", json_of_names(absent->users, absent->n_users),
                     "nodes", json_of_names(absent->nodes, absent->n_nodes), "user_count",
                     json_integer(absent->user_count), "node_count", (json_int_t)absent->node_count,
                     "token_count", (json_int_t)absent->token_count);
}

/*
 * Anyone can send a user a text, even an operator who was revoked. If the user's broker still
 * serves the site, connecting to it brings the site's latest revocations to the user's folder.
 */
static void learn_revocations(struct context *context)
{
    struct client *client = context_open_client(context);

    if (!client)
        return;
    client->stays = true;
    client_connect(client, &(struct error){""});
}

bool notice_follow(struct context *context, struct member *member, const char *folder,
                   const char *text)
{
    if (!move_notice_parse(&context->arena, text, &context->error))
        return false;
    if (!member_exists(folder))
        return FAIL(&context->error,
                    "a notice of a move is for those who have joined, and %s has not; ask an "
                    "operator for a token",
                    folder);
    learn_revocations(context);
    return member_load(member, folder, &context->error) &&
           catch_up_with_text(member, folder, text, &context->error);
}

/* A former broker that was restored from a backup has the site again, until it is told. */
static void tell_former_broker(struct context *context, Grid former, MoveNotice *notice)
{
    const struct member *member = &context->client.member;
    struct connection connection;

    former.move_count = member->membership->grid->move_count;
    connection_init(&connection, &member->keys, &former);
    if (connection_connect(&connection, &context->arena))
        connection_send(&connection, MESSAGE_OF(ANNOUNCE_MOVE, announce_move, notice));

    const Message *reply = connection_await(&connection, &context->arena, -1);

    if (reply && reply->body_case == MESSAGE__BODY_DONE && reply->done->count)
        log_line("the former broker at %s had forgotten the move; it sends the members on again",
                 former.address);
    connection_close(&connection);
    connection_free(&connection);
}

int command_notice(struct context *context, int argc, char **argv)
{
    static const struct flag flags[] = {JSON_FLAG};
    static const struct usage usage = {
        "gpool admin notice",
        "[--json]",
        "Print the notice of your site's last move, and say who has not followed it yet. Once the\n"
        "former broker is off, they need it for 'gpool join' or 'gpool-worker --join'. It is no "
        "secret.\nThis also gives it to a former broker that was restored from a backup of before "
        "the move.",
        "gpool admin notice > notice.txt",
        flags,
        ARRAY_LEN(flags)};
    const char *as_json = NULL;

    flags_parse(&usage, argc, argv, &as_json, 0, 0);

    const Message *reply = context_ask(
        context, MESSAGE_OF(ABSENT_MEMBERS, absent_members, &(AbsentMembers)ABSENT_MEMBERS__INIT),
        MESSAGE__BODY_ABSENT_MEMBERS);

    if (reply && !reply->absent_members->move_notice)
        error_set(&context->error, "site %s has never moved to another grid",
                  context->client.member.identity.site->name);
    if (!reply || !reply->absent_members->move_notice)
        return context_fail(context);

    const AbsentMembers *absent = reply->absent_members;
    const char *text = move_notice_format(&context->arena, absent->move_notice);
    const char *who = absent_members_text(&context->arena, absent);
    const struct member *member = &context->client.member;

    for (size_t i = 0; i < member->membership->n_former; i++) {
        const Grid *former = member->membership->former[i]->grid;

        if (member_has_left(member, former->broker_key))
            tell_former_broker(context, *former, absent->move_notice);
    }
    if (as_json) {
        json_t *report = json_of_absent_members(absent);

        json_set(report, "notice", json_string(text));
        json_print(report);
        return EXIT_SUCCESS;
    }
    puts(text);
    if (who)
        log_line("not followed yet: %s", who);
    else
        log_line("everyone has followed, so the site no longer needs its former broker");
    return EXIT_SUCCESS;
}
