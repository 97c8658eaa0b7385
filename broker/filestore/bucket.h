/* One shelf of the depot: how full it is, which parcels are held on it, and what may go. */
#pragma once

#include <uthash.h>

#include "broker/net/session.h"
#include "proto/files/chunk_store.h"

#define OUTPUTS_SEAL "sealed/outputs"
/* Between a parcel's seal and its submission. */
#define SEAL_HOLD_US (60 * SECOND_US)

struct hold {
    struct hash parcel;
    int submissions;  /* that are unfinished */
    int64_t until_us; /* a steady time: it is sealed, and its submission is yet to come */
};

struct stock {
    struct shelf_id id;
    char *path;
    struct shelf shelf; /* open only while it is in use */
    bool is_counted;
    uint64_t bytes;
    VEC(struct hold) holds;
    UT_hash_handle hh;
};

bool stock_is_of_job(const struct stock *stock);
/* Creates it if need be. */
struct hold *stock_hold(struct stock *stock, const struct hash *parcel);
struct path stock_seal_path(const struct stock *stock, const struct hash *parcel);

/* Calls `visit` for each chunk, index chunks too. False if an index chunk is missing, or it says
 * so. */
bool stock_each_chunk(const struct stock *stock, const Parcel *parcel,
                      bool (*visit)(void *context, const struct hash *hash), void *context);
/* Spares the chunks of the parcels that are held. */
void stock_sweep(struct stock *stock, struct sweep sweep);
