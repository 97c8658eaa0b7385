#include "tools/client/absent_members.h"

#include "base/parse/units.h"

enum {
    MOST_SHOWN_NAMES = 8
};

const AbsentMembers *absent_members_ask(struct connection *connection, struct arena *arena)
{
    connection_send(connection, MESSAGE_OF(ABSENT_MEMBERS, absent_members,
                                           &(AbsentMembers)ABSENT_MEMBERS__INIT));

    const Message *reply = connection_await(connection, arena, -1);

    return reply && reply->body_case == MESSAGE__BODY_ABSENT_MEMBERS ? reply->absent_members : NULL;
}

static void add_kind(struct buffer *text, const char *kind, uint32_t count, char *const *names,
                     size_t named, bool is_last)
{
    size_t shown = MIN(named, MOST_SHOWN_NAMES);

    if (!count)
        return;
    buffer_printf(text, "%s%u %s%s",
                  !text->len ? ""
                  : is_last  ? " and "
                             : ", ",
                  count, kind, plural(count));
    for (size_t i = 0; i < shown; i++)
        buffer_printf(text, "%s%s", i ? ", " : " (", names[i]);
    if (shown)
        buffer_printf(text, "%s)", shown < count ? ", ..." : "");
}

const char *absent_members_text(struct arena *arena, const AbsentMembers *absent)
{
    struct buffer text = {0};

    add_kind(&text, "user", absent->user_count, absent->users, absent->n_users, false);
    add_kind(&text, "node", absent->node_count, absent->nodes, absent->n_nodes,
             !absent->token_count);
    add_kind(&text, "unused token", absent->token_count, NULL, 0, true);

    const char *result = text.len ? arena_strdup(arena, buffer_text(&text)) : NULL;

    buffer_free(&text);
    return result;
}
