/* Putting a backup in the place of a broker's store. */
#pragma once

#include "broker/db/db.h"
#include "store/internal.h"

#define RESTORE_ADVICE                                                                             \
    "some of its waiting jobs may have been cancelled since, so none starts until it is "          \
    "released: start the broker, look at 'gpool queue', and run 'gpool release --restored'"

/* What the store that is replaced had reached, where it can be read; else zeros. */
struct restore_floor {
    uint64_t last_job_id, epoch;
};

/* Gives a store that holds a backup its new epoch, and moves its job ids past any since issued. */
RestoreRecord restore_begin_epoch(struct store *store, struct restore_floor floor, int64_t now_us);
/* Maps the file for as long as the process lives. */
bool restore_read_file(const char *path, blob *file, struct error *error);
/* The state folder must be claimed. Nothing in it changes unless all of the file is sound. */
bool restore_from_file(const char *state, const char *path, blob file, struct error *error);
