/*
 * What a worker exchanges with gpool-stager, which runs as `gpool-stager COMMAND STATE ARGUMENT`.
 * STATE is the worker's state folder, and NAME names an attempt.
 *
 *     in NAME      downloads a job's files; the StageRequest is on standard input
 *     out NAME     uploads the outputs if the broker wants them, and removes or keeps the copy
 *     paths NAME   uploads further paths from the copy; the SendPaths is on standard input
 *     tidy MIB     shrinks the cache to that size
 *     retry -      repeats `out` for each copy in KEPT_FOLDER, or removes one that has expired
 *     evict due    removes the delivered copies that have expired or whose space is needed
 *     evict all    removes all delivered copies
 *
 * An attempt's StageRequest is saved in one of the next three folders, within the state folder. The
 * one that it is in shows how far the attempt's outputs have got.
 */
#pragma once

#include <stdint.h>

/* The attempt is running, or `out` has not finished. */
#define STAGES_FOLDER "stages"
/* The broker could not take the outputs, or the job may run here again. */
#define KEPT_FOLDER "stages-kept"
/* The broker has the outputs, and more can be fetched from the copy by name. */
#define DELIVERED_FOLDER "stages-delivered"
#define CACHE_FOLDER "cache"
/* Has an empty file, named in hex, for each sample of a file manifest whose chunks are cached. */
#define SAMPLES_FOLDER "cache/samples"

enum {
    KEEP_DAYS = 7,
    RETRY_EVERY_MINUTES = 10
};

/* How a reason starts that gives only the size of the job's files, and names none of them. */
#define STAGE_FILES_NEED "they need "

/* A stager writes reports to standard output, each in a single write. The last has the result. */
struct stage_report {
    enum {
        STAGE_IN_PROGRESS,
        STAGE_IN_PLACE,
        STAGE_IN_COPY,
        STAGE_FAILED,
        STAGE_NO_ROOM
    } result;
    uint32_t percent;
    uint64_t moved_bytes, bytes_per_s; /* the rate is 0 if too little was moved to measure it */
    /* The size of the copies that the stager has delivered, or that `evict` has left. */
    uint64_t kept_bytes;
    int64_t keep_until_us; /* the wall-clock time at which the first of them expires */
    char reason[480];
};
