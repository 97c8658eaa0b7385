#include "worker/enrolment.h"

#include <string.h>

#include "proto/auth/token.h"
#include "proto/net/catch_up.h"
#include "proto/net/join.h"
#include "worker/node/machine.h"

enum {
    MOST_NAME_TRIES = 100
};

/* If another node has the host's name, and --name was not given, it tries NAME-2 and so on. */
static bool join(struct member *member, struct arena *arena, const char *state,
                 const struct enrolment *given, struct error *error)
{
    const char *host = machine_name(arena);
    struct join_request joining = {given->join, given->broker, given->name ? given->name : host,
                                   true};

    if (!given->join)
        return FAIL(error,
                    "%s has not joined a grid; add --join TOKEN, from 'gpool admin invite worker'",
                    state);
    for (int tries = 1; !join_with_token(member, state, &joining, error); tries++) {
        if (!joining.name_taken || given->name || tries == MOST_NAME_TRIES)
            return false;
        member_free(member);
        joining.name = arena_printf(arena, "%s-%d", host, tries + 1);
    }
    return true;
}

static bool is_this_worker(const struct member *member, const char *state, const char *name,
                           struct error *error)
{
    const Claim *node = member->identity.holder;

    if (node->role != ROLE__ROLE_WORKER)
        return FAIL(error, "%s holds a user's key; give the worker its own --state", state);
    return !name || strcmp(name, node->name) == 0 ||
           FAIL(error, "%s has joined as node %s; drop --name, or give a new --state", state,
                node->name);
}

static bool broker_answers_at(struct member *member, const char *address)
{
    Grid grid = *member->membership->grid;
    struct connection connection;

    grid.address = (char *)address;
    connection_init(&connection, &member->keys, &grid);

    bool answers = connection_connect(&connection, &member->arena) || connection.rejected;

    connection_close(&connection);
    connection_free(&connection);
    return answers;
}

/* The address of a former broker is outdated, unless the present broker has since taken it. */
static bool take_address(struct member *member, const char *state, const char *address,
                         struct error *error)
{
    const Membership *membership = member->membership;
    bool was_former = false;

    if (!address || strcmp(address, membership->grid->address) == 0)
        return true;
    for (size_t i = 0; i < membership->n_former; i++) {
        const Grid *former = membership->former[i]->grid;

        was_former |=
            strcmp(address, former->address) == 0 && member_has_left(member, former->broker_key);
    }
    return (was_former && !broker_answers_at(member, address)) ||
           member_set_address(member, state, address, error);
}

static bool start_again(struct member *member, struct arena *arena, const char *state,
                        const struct enrolment *given, struct error *error)
{
    if (!member_load(member, state, error) || !is_this_worker(member, state, given->name, error))
        return false;
    if (!given->join)
        return take_address(member, state, given->broker, error);
    if (text_is_move_notice(given->join))
        return catch_up_with_text(member, state, given->join, error) &&
               take_address(member, state, given->broker, error);

    const Token *token = token_parse(arena, given->join, error);

    if (!token || !catch_up_with_token(member, state, token, given->broker, error))
        return false;
    if (!member_knows_grid(member, token->grid->broker_key))
        return FAIL(error, "%s has joined another grid; give a new --state", state);
    return take_address(member, state, given->broker, error) &&
           (!join_is_needed_again(member, given->join) ||
            join_again(member, state, given->join, true, error));
}

bool enrolment_open(struct member *member, const char *state, struct enrolment given,
                    struct error *error)
{
    struct arena arena = {0};
    bool is_member =
        (!given.join || (given.join = token_argument(&arena, given.join, error))) &&
        (member_exists(state) ? start_again : join)(member, &arena, state, &given, error);

    arena_free(&arena);
    return is_member;
}
