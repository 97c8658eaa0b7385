#include "proto/files/transfer.h"

#include <poll.h>
#include <string.h>

#include "base/clock.h"
#include "base/log.h"

enum {
    FIRST_PAUSE_MS = 20,
    LONGEST_PAUSE_MS = 2000
};

static void keep_reply(void *context, blob payload)
{
    struct transfer *transfer = context;

    buffer_truncate(&transfer->reply, 0);
    buffer_add(&transfer->reply, payload.data, payload.len);
    transfer->has_reply = payload.len > 0;
}

void transfer_init(struct transfer *transfer, const struct member *member, FilesQuery query,
                   int64_t patience_us)
{
    *transfer = (struct transfer){.query = query, .patience_us = patience_us};
    connection_init(&transfer->connection, &member->keys, member->membership->grid);
    transfer->connection.take_bulk = keep_reply;
    transfer->connection.bulk_context = transfer;
}

void transfer_free(struct transfer *transfer)
{
    connection_close(&transfer->connection);
    connection_free(&transfer->connection);
    buffer_free(&transfer->reply);
    arena_free(&transfer->arena);
    chunks_free_compressor();
}

bool transfer_send_query(struct transfer *transfer, struct error *error)
{
    struct connection *connection = &transfer->connection;
    struct arena arena = {0};
    const Message *reply = NULL;

    if (connection->state == CONNECTION_UP || connection_connect(connection, &arena)) {
        connection_send(connection, MESSAGE_OF(OPEN_FILES, open_files, &transfer->query));
        reply = connection_await(connection, &arena, -1);
    }
    if (!reply) {
        error_set(error, "%s", connection->failure.text);
        transfer->refused = connection->rejected;
    } else if (reply->body_case != MESSAGE__BODY_FILES) {
        bool is_refusal = reply->body_case == MESSAGE__BODY_REFUSAL;

        error_set(error, "%s",
                  is_refusal ? reply->refusal->text
                             : "the broker's reply is not understood; upgrade gpool");
        transfer->refused = !is_refusal || !reply->refusal->retry_ms;
        connection_break(connection, "it refused");
    } else if (!transfer->grant) {
        transfer->grant = codec_clone(&transfer->arena, reply->files);
        transfer->first_connected_us = clock_steady_us();
    }
    transfer->was_answered |= reply != NULL;
    arena_free(&arena);
    return connection->state == CONNECTION_UP;
}

bool transfer_connect(struct transfer *transfer, struct error *error)
{
    int64_t began_us = clock_steady_us();

    if (transfer->connection.state == CONNECTION_UP)
        return true;
    if (transfer->was_answered && *transfer->connection.failure.text)
        log_line("%s; the transfer goes on when it is back", transfer->connection.failure.text);
    for (int ms = FIRST_PAUSE_MS; !transfer_send_query(transfer, error);
         ms = MIN(2 * ms, LONGEST_PAUSE_MS)) {
        if (transfer->refused ||
            (transfer->patience_us != NEVER_US &&
             (!transfer->was_answered || clock_steady_us() - began_us >= transfer->patience_us)))
            return false;
        poll(NULL, 0, ms);
    }
    return true;
}

void transfer_send(struct transfer *transfer, enum transfer_code code, const struct hash *hash,
                   blob body)
{
    uint8_t head[1 + HASH_BYTES] = {(uint8_t)code};

    if (hash)
        memcpy(head + 1, hash->bytes, HASH_BYTES);
    connection_send_bulk(&transfer->connection, blob_of(head, hash ? sizeof(head) : 1), body);
}

struct transfer_reply transfer_await(struct transfer *transfer, struct error *error)
{
    struct connection *connection = &transfer->connection;

    transfer->has_reply = false;
    for (connection_flush(connection); connection->state == CONNECTION_UP && !transfer->has_reply;
         connection_flush(connection)) {
        zmq_pollitem_t items[CONNECTION_POLL_ITEMS];
        struct arena arena = {0};

        if (!connection_receive(connection, &arena) && connection->state == CONNECTION_UP)
            zmq_poll(items, connection_poll_items(connection, items),
                     clock_timeout_ms(connection_deadline_us(connection)));
        arena_free(&arena);
    }
    if (!transfer->has_reply)
        return (struct transfer_reply){0};

    struct transfer_reply reply = {(uint8_t)transfer->reply.data[0],
                                   blob_of(transfer->reply.data + 1, transfer->reply.len - 1)};

    if (reply.code != TRANSFER_DONE && reply.code != TRANSFER_MISSING) {
        error_set(error, "%s", transfer->reply.data + 1);
        reply.code = TRANSFER_FAILED;
    }
    return reply;
}

struct transfer_reply transfer_ask(struct transfer *transfer, enum transfer_code code,
                                   const struct hash *hash, blob body, struct error *error)
{
    struct transfer_reply reply = {0};

    while (!reply.code) {
        if (!transfer_connect(transfer, error))
            return (struct transfer_reply){TRANSFER_FAILED};
        transfer_send(transfer, code, hash, body);
        reply = transfer_await(transfer, error);
    }
    return reply;
}
