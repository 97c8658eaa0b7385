/*
 * What passes between a worker and gpool-stager, which is run as `gpool-stager VERB STATE
 * ARGUMENT`:
 *
 *     in NAME     brings a job's files; its StageRequest is on standard input
 *     out NAME    brings the outputs to the broker if it wants them, and removes the copy
 *     paths NAME  brings further paths from the copy; its SendPaths is on standard input
 *     tidy MIB    cuts the cache down to that size
 *     retry -     does what `out` does for each copy that was kept, or removes one that is old
 *     evict WHICH removes the delivered copies that are `due` (too old, or in the way), or `all`
 *
 * The state's folder `stages` has the order of each attempt that leaves something for `out` to do.
 */
#pragma once

#include <stdint.h>

#define STAGES_FOLDER "stages"
/* Those of copies whose outputs the broker could not take, or whose job may run here again. */
#define KEPT_FOLDER "stages-kept"
/* Those of copies whose outputs are at the broker, and from which more can be fetched by name. */
#define DELIVERED_FOLDER "stages-delivered"
#define CACHE_FOLDER "cache"
/* An empty file for each sample of a parcel in the cache, named in hex. */
#define SAMPLES_FOLDER "cache/samples"

enum {
    KEEP_DAYS = 7,
    RETRY_EVERY_MINUTES = 10
};

/* A stager writes these to standard output, each in one piece. */
struct stage_report {
    enum {
        STAGE_IN_PROGRESS,
        STAGE_IN_PLACE,
        STAGE_IN_COPY,
        STAGE_FAILED,
        STAGE_NO_ROOM
    } result;
    uint32_t percent;
    uint64_t moved_bytes, bytes_per_s; /* the second is 0 if too little moved to tell */
    /* Of the copies that it has put in DELIVERED_FOLDER, or that `evict` has left there: */
    uint64_t kept_bytes;
    int64_t keep_until_us; /* the earliest, by the wall clock */
    char reason[480];
};
