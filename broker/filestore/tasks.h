/* The work of the file store's thread: answering transfers, and removing old files. */
#pragma once

#include "broker/filestore/bucket.h"
#include "broker/filestore/filestore.h"

/* Carries out one task. For a FILESTORE_REQUEST, the task's bytes become the reply's frame. */
void buckets_serve(struct buckets *buckets, struct filestore_task *task);
/* Removes old files that nothing holds, if that is due. Returns the steady time when it next is. */
int64_t buckets_collect(struct buckets *buckets);
