/*
 * A connection to the broker's file store. It is separate from the program's main connection, so
 * that no heartbeat or dispatch waits behind a file. After a FilesQuery it carries bulk frames,
 * each of which starts with a transfer_code:
 *
 *     Request               Reply
 *     HAS names             DONE, and for each name a byte that says whether the chunk is there
 *     PUT name, chunk       DONE
 *     GET name              DONE and the chunk, or MISSING
 *     VERIFY name           DONE; the file store drops the chunk if it is damaged
 *     COMMIT FileManifest   DONE once all of its chunks are on disk, or MISSING
 *     DESCRIBE              DONE and the FileManifest of a job's outputs, or MISSING
 *     FETCHED               DONE; the file store may now drop the job's outputs to make room
 *
 * A name is a chunk's hash, or for a sealed chunk the one that sealed_chunks.h gives it.
 *
 * Any request may be answered with FAILED and a message. Many requests are in flight at once, and
 * replies come in order. After a break the transfer reconnects, and continues with what the other
 * end still lacks.
 */
#pragma once

#include "proto/auth/member.h"
#include "proto/files/chunks.h"
#include "proto/net/connection.h"

enum transfer_code {
    TRANSFER_HAS = 1,
    TRANSFER_PUT,
    TRANSFER_GET,
    TRANSFER_VERIFY,
    TRANSFER_COMMIT,
    TRANSFER_DESCRIBE,
    TRANSFER_FETCHED,
    TRANSFER_DONE = 128,
    TRANSFER_MISSING,
    TRANSFER_FAILED
};

enum {
    TRANSFER_MOST_UNANSWERED = 256,
    TRANSFER_MOST_ASKED = 32 /* the most names in one HAS */
};

struct transfer {
    struct connection connection;
    FilesQuery query;
    /*
     * How long to wait for a broker that has gone away. Unless this is NEVER_US, a broker that has
     * never answered is not waited for.
     */
    int64_t patience_us;
    /* If set, this is told how many bytes of the archive are done. */
    void (*progress)(void *context, uint64_t bytes);
    void *progress_context;

    struct arena arena;
    const FilesGrant *grant;
    uint64_t moved_bytes; /* compressed bytes sent or received */
    bool refused;         /* the broker refused, and a retry will not help */
    bool was_answered;
    int64_t first_connected_us; /* a steady time */
    bool has_reply;
    struct buffer reply;
};

/* Borrows the member and what the query points to. It connects at its first use. */
void transfer_init(struct transfer *transfer, const struct member *member, FilesQuery query,
                   int64_t patience_us);
void transfer_free(struct transfer *transfer);
/*
 * Connects, with retries, unless it is connected already. Unanswered requests are lost at a break.
 */
bool transfer_connect(struct transfer *transfer, struct error *error);
/*
 * Tries once to connect, and sends the query even if it was connected. No request may be in flight.
 */
bool transfer_send_query(struct transfer *transfer, struct error *error);

void transfer_send(struct transfer *transfer, enum transfer_code code, const struct hash *hash,
                   blob body);

struct transfer_reply {
    enum transfer_code code; /* 0 if the connection broke */
    blob body;               /* valid until the next reply */
};

/* Waits for the next reply. If that is FAILED, it sets the error. */
struct transfer_reply transfer_await(struct transfer *transfer, struct error *error);
/* Sends one request and waits for its reply, retrying after breaks. Gives FAILED if it gives up. */
struct transfer_reply transfer_ask(struct transfer *transfer, enum transfer_code code,
                                   const struct hash *hash, blob body, struct error *error);
