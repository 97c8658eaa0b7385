#include "proto/net/catch_up.h"

bool catch_up_with_text(struct member *member, const char *folder, const char *text,
                        struct error *error)
{
    struct arena arena = {0};
    const MoveNotice *notice = move_notice_parse(&arena, text, error);
    bool follows = notice && member_follow(member, folder, notice, error);

    arena_free(&arena);
    return follows;
}

bool catch_up_with_token(struct member *member, const char *folder, const Token *token,
                         const char *address, struct error *error)
{
    Grid grid = *token->grid;
    struct connection connection;
    struct keys invitation;

    if (member_knows_grid(member, grid.broker_key) ||
        !blob_equal(token->site_key, member->identity.site->key))
        return true;
    grid.address = address ? (char *)address : grid.address;
    grid.move_count = member->membership->grid->move_count;
    keys_from_seed(&invitation, token->invitation_seed.data);
    connection_init(&connection, &invitation, &grid);

    bool is_settled =
        connection_connect(&connection, &member->arena) ||
        (connection.move_notice ? member_follow(member, folder, connection.move_notice, error)
                                : FAIL(error, "%s", connection.failure.text));

    connection_close(&connection);
    connection_free(&connection);
    return is_settled;
}
