/*
 * The files that users send and jobs bring back. A thread of its own does all that touches the
 * disk, so that none of it delays the broker's loop. It answers the requests of
 * proto/files/transfer.h.
 */
#pragma once

#include "broker/net/session.h"

struct filestore_task {
    enum {
        FILESTORE_REQUEST,
        FILESTORE_HOLD,
        FILESTORE_RULES
    } kind;
    struct route route;
    struct bucket_id bucket;
    int64_t opened_us;   /* of its connection, by the wall clock */
    struct buffer bytes; /* the request, and then the whole frame of its reply; or a parcel's id */
    int holds;           /* to add */
    uint64_t quota_bytes;
    int64_t keep_us;
    struct filestore_task *prev, *next;
};

/* Nothing is collected before the first FILESTORE_RULES, so post the holds first. */
struct filestore *filestore_open(const char *folder);
void filestore_close(struct filestore *filestore);
/* Readable when there may be replies. */
int filestore_fd(const struct filestore *filestore);
/* Takes it over. False, having freed it, if too much is waiting. */
bool filestore_post(struct filestore *filestore, struct filestore_task *task);
/* The requests that have been answered, in order, as a list. */
struct filestore_task *filestore_take_replies(struct filestore *filestore);
void filestore_task_free(struct filestore_task *task);
