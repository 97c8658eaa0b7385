/* How people and stagers ask the broker, over real connections, until they get an answer. */
#include <string.h>

#include "base/log.h"
#include "tests/simulation/world.h"

#define DIAL_EVERY_US (2 * SECOND_US)

static void keep_transfer_reply(void *context, blob payload)
{
    ((struct call *)context)->transfer_reply = blob_copy(&world.arena, payload);
}

void call_init(struct call *call, const struct member *member)
{
    connection_init(&call->connection, &member->keys, member->membership->grid);
    call->connection.take_bulk = keep_transfer_reply;
    call->connection.bulk_context = call;
}

void call_start(struct call *call, const Message *request, blob transfer)
{
    call->request = codec_clone(&world.arena, request);
    call->transfer = transfer;
    call->transfer_us = NEVER_US;
    call->dial_us = 0;
    connection_send(&call->connection, request);
    actor_wake(world.current, world.now_us);
}

void call_hang_up(struct call *call)
{
    call->request = NULL;
    if (call->connection.state != CONNECTION_DOWN)
        connection_break(&call->connection, "done");
}

blob transfer_request(enum transfer_code code, blob body)
{
    blob request = blob_of(arena_alloc(&world.arena, 1 + body.len), 1 + body.len);

    request.data[0] = (uint8_t)code;
    if (body.len)
        memcpy(request.data + 1, body.data, body.len);
    return request;
}

/* Returns whether the message is the answer. */
static bool take_message(struct call *call, const Message *message)
{
    switch (message->body_case) {
    case MESSAGE__BODY_WELCOME:
        connection_send(&call->connection, call->request);
        return false;
    case MESSAGE__BODY_FILES:
        call->grant = codec_clone(&world.arena, message->files);
        call->transfer_us =
            world.now_us + (fault_strikes(10, "slow transfers") ? chance_us(60 * SECOND_US) : 0);
        return false;
    case MESSAGE__BODY_REFUSAL:
        log_line("is refused: %s", message->refusal->text);
        if (message->refusal->retry_ms)
            connection_break(&call->connection, "it is to be asked again");
        return !message->refusal->retry_ms;
    case MESSAGE__BODY_HEARTBEAT:
    case MESSAGE__BODY_SITE_POLICY:
        return false;
    default:
        return true;
    }
}

static bool receive(struct call *call, struct arena *arena, struct answer *answer)
{
    struct connection *connection = &call->connection;

    *answer = (struct answer){0};
    for (const Batch *batch; (batch = connection_receive(connection, arena));) {
        blob reply = call->transfer_reply;

        for (size_t i = 0; !answer->message && i < batch->n_messages; i++)
            answer->message = take_message(call, batch->messages[i]) ? batch->messages[i] : NULL;
        if (reply.len) {
            *answer = (struct answer){NULL, reply.data[0], blob_of(reply.data + 1, reply.len - 1)};
            call->transfer_reply = (blob){0};
            call_hang_up(call);
        }
        if (reply.len || answer->message)
            return true;
    }

    bool is_rejected = connection->rejected;

    connection->rejected = false;
    return is_rejected;
}

/* The file store may or may not get a request whose connection breaks, so it can get one twice. */
static void send_transfer_if_due(struct call *call)
{
    if (call->connection.state != CONNECTION_UP)
        call->transfer_us = NEVER_US;
    if (world.now_us < call->transfer_us)
        return;
    call->transfer_us = NEVER_US;
    connection_send_bulk(&call->connection, call->transfer, (blob){0});
    if (fault_strikes(10, "broken transfers"))
        connection_break(&call->connection, "the transfer broke");
}

bool call_step(struct call *call, struct arena *arena, struct answer *answer)
{
    struct connection *connection = &call->connection;
    struct actor *actor = world.current;

    if (!call->request)
        return false;
    if (receive(call, arena, answer)) {
        call->request = NULL;
        return true;
    }
    send_transfer_if_due(call);
    if (connection->state == CONNECTION_DOWN && world.now_us >= call->dial_us) {
        call->dial_us = world.now_us + DIAL_EVERY_US;
        connection_dial(connection);
    }
    connection_flush(connection);
    actor_wake(actor, call->transfer_us);
    actor_wake(actor, connection->state == CONNECTION_DOWN
                          ? call->dial_us
                          : world_time_of(actor, connection_deadline_us(connection)));
    return false;
}

void person_ask(struct person *person, const Message *request, blob transfer,
                void (*take_answer)(struct person *person, const struct answer *answer))
{
    world.current = &person->actor;
    person->take_answer = take_answer;
    call_start(&person->call, request, transfer);
}

void person_step(struct person *person)
{
    struct arena arena = {0};
    struct answer answer;

    if (call_step(&person->call, &arena, &answer)) {
        if (!answer.message && !answer.code)
            violation("the broker does not accept %s", person->actor.name);
        if (person->take_answer)
            person->take_answer(person, &answer);
        if (!person->call.request)
            call_hang_up(&person->call);
    }
    arena_free(&arena);
}
