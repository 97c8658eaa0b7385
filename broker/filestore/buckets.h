/*
 * The depot's folder, as its thread keeps it: a shelf for each user, and one for each attempt's
 * outputs. A chunk that is known to be on disk is read-only. A sealed parcel is a file in `sealed`
 * below its shelf.
 */
#pragma once

#include "base/os/files.h"
#include "broker/filestore/thread.h"

struct buckets {
    struct path folder;
    struct bucket *buckets; /* by name */
    int64_t opened_us;      /* by the wall clock */
    uint64_t quota_bytes;
    int64_t keep_us;    /* 0 until the rules have come */
    int64_t collect_us; /* a steady time */
};

/* Creates it if need be. */
struct bucket *bucket_of(struct buckets *buckets, const struct chunk_store_id *id);
void buckets_serve(struct buckets *buckets, struct filestore_task *task);
/* Removes what is old and not held, if that is due. Returns the steady time when it next is. */
int64_t buckets_collect(struct buckets *buckets);
void buckets_free(struct buckets *buckets);
