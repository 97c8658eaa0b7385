#include "tools/move/destination.h"

#include <errno.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/os/spawn.h"
#include "base/text.h"
#include "proto/auth/token.h"
#include "proto/net/site_pipe.h"

enum {
    MOST_ARGUMENTS = 12
};

void destination_of_token(struct destination *destination, const Token *token)
{
    struct client *client = &destination->client;

    *destination = (struct destination){.fd = -1, .client = {.interrupt_fd = -1, .stays = true}};
    keys_from_seed(&client->connection_keys, token->invitation_seed.data);
    connection_init(&client->connection, &client->connection_keys, token->grid);
}

void destination_of_folder(struct destination *destination, struct own_broker own)
{
    *destination = (struct destination){own, .fd = -1};
}

bool destination_exists(const struct destination *destination)
{
    const char *state = destination->own.state;

    return !state || path_exists(path_format("%s/store.mdb", state).text);
}

static bool start_own_broker(struct destination *destination, struct error *error)
{
    const struct own_broker *own = &destination->own;
    struct path program;
    const char *argv[MOST_ARGUMENTS] = {program.text,       "--state", own->state,
                                        "--site",           own->site, "--receive-site",
                                        own->default_listen};
    size_t count = 0;
    int ends[2];

    while (argv[count])
        count++;
    if (own->listen) {
        argv[count++] = "--listen";
        argv[count++] = own->listen;
    }
    if (own->advertise) {
        argv[count++] = "--advertise";
        argv[count++] = own->advertise;
    }
    if (!spawn_find_program("gpool-broker", &program, error))
        return false;
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
        return FAIL(error, "cannot make a socket: %s", strerror(errno));
    destination->pid =
        spawn_program((char *const *)argv, (int[]){ends[1], ends[1], STDERR_FILENO}, 3, error);
    destination->fd = ends[0];
    close(ends[1]);
    return destination->pid > 0;
}

static const Message *ask_own_broker(struct destination *destination, struct arena *arena,
                                     const Message *request, struct error *error)
{
    if (!destination->pid && !start_own_broker(destination, error))
        return NULL;

    const Message *reply =
        site_pipe_write(destination->fd, request) ? site_pipe_read(destination->fd, arena) : NULL;

    destination->has_refused = reply && reply->body_case == MESSAGE__BODY_REFUSAL;
    if (reply && reply->body_case == MESSAGE__BODY_ARRIVAL)
        return reply;
    if (destination->has_refused)
        error_set(error, "%s", reply->refusal->text);
    else
        error_set(error, "gpool-broker has stopped before it had filled %s",
                  destination->own.state);
    return NULL;
}

static const Message *ask_other_grid(struct destination *destination, struct arena *arena,
                                     const Message *request, struct error *error)
{
    struct connection *connection = &destination->client.connection;
    const Message *reply =
        client_ask(&destination->client, arena, request, MESSAGE__BODY_ARRIVAL, error);

    destination->has_refused = !reply && connection->state == CONNECTION_UP;
    if (!reply && !destination->has_refused)
        error_set(error, "%s%s", connection->failure.text,
                  connection->rejected ? "" : "; check that it runs, or give --broker HOST:PORT");
    if (reply)
        reply->arrival->grid = (Grid *)connection->grid;
    return reply;
}

const Arrival *destination_ask(struct destination *destination, struct arena *arena,
                               const ArrivalRequest *request, struct error *error)
{
    const Message *reply = (destination->own.state ? ask_own_broker : ask_other_grid)(
        destination, arena, MESSAGE_OF(ARRIVE, arrive, (ArrivalRequest *)request), error);
    const Arrival *arrival = reply ? reply->arrival : NULL;

    if (arrival && (!text_is_name(arrival->name) || !grid_is_well_formed(arrival->grid))) {
        error_set(error, "the new broker's reply is not understood; upgrade gpool");
        return NULL;
    }
    return arrival;
}

void destination_close(struct destination *destination)
{
    if (!destination->own.state)
        client_close(&destination->client);
    close_once(&destination->fd);
    while (destination->pid > 0 && waitpid(destination->pid, NULL, 0) < 0 && errno == EINTR)
        continue;
}
