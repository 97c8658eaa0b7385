/* Replaces a broker's store with a backup. */
#pragma once

#include "broker/db/db.h"

#define RESTORE_ADVICE                                                                             \
    "some of its waiting jobs may have been cancelled since, so none starts until it is "          \
    "released: start the broker, look at 'gpool queue', and run 'gpool release --restored'"

/* Each of these is 0 if it is unknown. */
struct restore_floor {
    uint64_t last_job_id, epoch; /* of the store that is replaced */
    int64_t backup_us;           /* when the backup was taken */
};

/*
 * Prepares a store that holds a backup, and commits it. The store gets a new epoch, and its job ids
 * go on well above any that were given out since the backup.
 */
RestoreRecord restore_begin_epoch(struct store *store, struct restore_floor floor, int64_t now_us);
/* Maps the backup into memory for the rest of the process's life. */
bool restore_read_file(const char *path, blob *file, struct error *error);
/*
 * The caller must hold the state folder's lock. Nothing changes unless the whole backup is sound.
 */
bool restore_from_file(const char *state, const char *path, blob file, struct error *error);
