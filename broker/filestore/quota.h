/* What the depot has room for, and what goes to make more. */
#pragma once

#include "broker/filestore/bucket.h"

/* Counts the bytes as the shelf's, if they fit. What has been used since `opened_us` stays. */
bool filestore_take_room(struct buckets *buckets, struct bucket *bucket, uint64_t bytes,
                         int64_t opened_us, struct error *error);
/* Marks a job's outputs as the first to go. */
void filestore_note_fetched(const struct bucket *bucket);
