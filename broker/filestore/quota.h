/* Enforces the file store's quotas, and chooses what to remove to make room. */
#pragma once

#include "broker/filestore/bucket.h"

/*
 * Adds `bytes` to the bucket's count if they fit, removing older files if necessary. Chunks that
 * have been used since `opened_us` are not removed.
 */
bool filestore_take_room(struct buckets *buckets, struct bucket *bucket, uint64_t bytes,
                         int64_t opened_us, struct error *error);
/* Marks a job's outputs as fetched, which makes them the first to be removed. */
void filestore_note_fetched(const struct bucket *bucket);
