/* Brings a store of an earlier format up to this release's. */
#pragma once

#include "broker/db/db.h"

/*
 * Does nothing if the store is up to date. Only the process that holds the folder's lock may call
 * it. It does not commit, so a crash leaves the store in one format or the other, never in between.
 */
void migrate_store(struct store *store, int64_t now_us);
