#include "tools/client/key_changes.h"

bool client_plan_keys(struct client *client, struct arena *arena, struct key_plan *plan,
                      struct key_change *change, struct error *error)
{
    client->keys_have_changed = false;
    if (client->member.identity.holder->role != ROLE__ROLE_OPERATOR)
        return FAIL(error, "changing the site's sealing key is for operators only");
    if (!client_has_own_key(client, "change the site's sealing key", error) ||
        (client->connection.state != CONNECTION_UP && !client_connect(client, error)))
        return false;
    plan->now_us = clock_wall_us() + client->clock_offset_us;
    return key_change_make(&client->member, member_user_folder().text, &client->connection, arena,
                           plan, change, error);
}

bool client_should_retry_keys(const struct client *client, struct key_plan *plan)
{
    return client->keys_have_changed && ++plan->tries < KEY_CHANGE_MOST_TRIES;
}

bool client_change_keys(struct client *client, struct arena *arena, struct key_plan plan,
                        struct key_change *change, struct error *error)
{
    Message *request = EMPTY_MESSAGE(CHANGE_KEYS, change_keys);

    do {
        if (!client_plan_keys(client, arena, &plan, change, error))
            return false;
        request->key_change = change->message;
        if (!change->message || client_ask(client, arena, request, MESSAGE__BODY_DONE, error)) {
            key_change_keep(&client->member, member_user_folder().text, change);
            return true;
        }
    } while (client_should_retry_keys(client, &plan));
    return false;
}
