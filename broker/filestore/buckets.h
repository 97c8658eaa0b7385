/*
 * The depot's folder, as its thread keeps it: a shelf for each user, and one for each attempt's
 * outputs. A chunk that is known to be on disk is read-only. A sealed parcel is a file in `sealed`
 * below its shelf.
 */
#pragma once

#include "base/os/files.h"
#include "broker/filestore/thread.h"

struct depot_shelves {
    struct path folder;
    struct stock *stocks; /* by name */
    int64_t opened_us;    /* by the wall clock */
    uint64_t quota_bytes;
    int64_t keep_us;    /* 0 until the rules have come */
    int64_t collect_us; /* a steady time */
};

/* Creates it if need be. */
struct stock *stock_of(struct depot_shelves *shelves, const struct shelf_id *id);
void depot_shelves_serve(struct depot_shelves *shelves, struct depot_task *task);
/* Removes what is old and not held, if that is due. Returns the steady time when it next is. */
int64_t depot_shelves_collect(struct depot_shelves *shelves);
void depot_shelves_free(struct depot_shelves *shelves);
