/*
 * A connection of its own to the broker's depot, so that no heartbeat or dispatch waits behind a
 * file. After a FilesQuery it carries bulk frames, each a byte and then:
 *
 *     HAS hashes        DONE, and a byte for each that says whether it is there
 *     PUT hash, chunk   DONE
 *     GET hash          DONE and the chunk, or MISSING
 *     DOUBT hash        DONE; the depot drops the chunk if it is damaged
 *     SEAL Parcel       DONE once all of it is on disk, or MISSING
 *     LOOK              DONE and a job's sealed Parcel, or MISSING; only its fields of 0.1.0
 *     DESCRIBE          the same with all of its fields
 *     FETCHED           DONE; the depot may now drop a job's outputs to make room
 *
 * Any may be answered FAILED, with a text. Replies come in order, and many requests are under way
 * at once. After a break it dials again, and goes on with what the other end still lacks.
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
    TRANSFER_LOOK,
    TRANSFER_FETCHED,
    TRANSFER_DESCRIBE,
    TRANSFER_DONE = 128,
    TRANSFER_MISSING,
    TRANSFER_FAILED
};

enum {
    TRANSFER_MOST_UNANSWERED = 256,
    TRANSFER_MOST_ASKED = 32 /* hashes in one HAS */
};

struct transfer {
    struct connection connection;
    FilesQuery query;
    int64_t patience_us; /* for a broker that is away; one that never answered gets none */
    void (*progress)(void *context, uint64_t bytes); /* of the archive; may be NULL */
    void *progress_context;

    struct arena arena;
    const FilesGrant *grant;
    uint64_t moved_bytes; /* of packed chunks */
    bool refused;         /* by the broker, for good */
    bool was_answered;
    int64_t first_connected_us; /* a steady time */
    bool has_reply;
    struct buffer reply;
};

/* Borrows the member, and the query's job. It dials at first use. */
void transfer_init(struct transfer *transfer, const struct member *member, FilesQuery query,
                   int64_t patience_us);
void transfer_free(struct transfer *transfer);
/* Does nothing while the link is up. Whatever was unanswered before is forgotten. */
bool transfer_connect(struct transfer *transfer, struct error *error);
/* One try of that, which sends the query even if the link is up. No request may be unanswered. */
bool transfer_send_query(struct transfer *transfer, struct error *error);

void transfer_send(struct transfer *transfer, enum transfer_code code, const struct hash *hash,
                   blob body);

struct transfer_reply {
    enum transfer_code code; /* 0 if the link broke */
    blob body;               /* good until the next */
};

/* For FAILED it sets the error. */
struct transfer_reply transfer_await(struct transfer *transfer, struct error *error);
/* One request, sent again until it is answered. Its code is FAILED if that is given up. */
struct transfer_reply transfer_ask(struct transfer *transfer, enum transfer_code code,
                                   const struct hash *hash, blob body, struct error *error);
