/*
 * The files that users send and jobs bring back. A thread of its own does all that touches the
 * disk, so that none of it delays the broker's loop. It answers the requests of
 * proto/files/transfer.h.
 */
#pragma once

#include "broker/net/session.h"

struct depot_task {
    enum {
        DEPOT_REQUEST,
        DEPOT_HOLD,
        DEPOT_RULES
    } kind;
    struct route route;
    struct shelf_id shelf;
    int64_t opened_us;   /* of its connection, by the wall clock */
    struct buffer bytes; /* the request, and then the whole frame of its reply; or a parcel's id */
    int holds;           /* to add */
    uint64_t quota_bytes;
    int64_t keep_us;
    struct depot_task *prev, *next;
};

/* Nothing is collected before the first DEPOT_RULES, so post the holds first. */
struct depot *depot_open(const char *folder);
void depot_close(struct depot *depot);
/* Readable when there may be replies. */
int depot_fd(const struct depot *depot);
/* Takes it over. False, having freed it, if too much is waiting. */
bool depot_post(struct depot *depot, struct depot_task *task);
/* The requests that have been answered, in order, as a list. */
struct depot_task *depot_take_replies(struct depot *depot);
void depot_task_free(struct depot_task *task);
