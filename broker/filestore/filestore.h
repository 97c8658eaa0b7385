/*
 * The file store holds the files that users send with jobs, and the outputs that jobs bring back.
 * It answers the requests of proto/files/transfer.h. A thread of its own does all of its disk work,
 * so that none of it delays the broker's loop.
 *
 * This folder may use broker/net, proto and base.
 */
#pragma once

#include "broker/net/session.h"

struct filestore_task {
    enum {
        FILESTORE_REQUEST, /* answer a peer's request */
        FILESTORE_HOLD,    /* keep or release a submission's files */
        FILESTORE_RULES    /* set the quota, and the time for which files are kept */
    } kind;
    struct route route;
    struct bucket_id bucket;
    int64_t opened_us;   /* as in struct file_access */
    struct buffer bytes; /* the request, which the reply replaces; or a manifest's id */
    int holds;           /* 1 to keep the manifest's files, or -1 to release them */
    uint64_t quota_bytes;
    int64_t keep_us;
    struct filestore_task *prev, *next;
};

/*
 * Starts the thread. It removes nothing before the first FILESTORE_RULES, so post all holds before
 * that.
 */
struct filestore *filestore_open(const char *folder);
void filestore_close(struct filestore *filestore);
/* Returns a descriptor that is readable when there may be replies. */
int filestore_fd(const struct filestore *filestore);
/* Takes ownership of the task. Returns false, having freed it, if too many bytes are waiting. */
bool filestore_post(struct filestore *filestore, struct filestore_task *task);
/* Returns the list of answered requests, in order. The caller frees each of them. */
struct filestore_task *filestore_take_replies(struct filestore *filestore);
void filestore_task_free(struct filestore_task *task);

enum outputs_state {
    OUTPUTS_ABSENT,  /* the node has yet to send them */
    OUTPUTS_WAITING, /* nobody has fetched them */
    OUTPUTS_SETTLED  /* they have been fetched, or there are none */
};

/* Looks at an attempt's bucket on the caller's own thread, which reads one small file. */
enum outputs_state filestore_outputs_state(const struct filestore *filestore,
                                           struct bucket_id bucket);
