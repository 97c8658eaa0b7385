/*
 * Starts gpool-stager processes and reads their reports. They fetch a job's files before it starts,
 * send its outputs after it ends, and clean up the cache and old copies. worker/ipc/stager.h
 * describes their commands.
 */
#pragma once

#include "proto/records.pb-c.h"
#include "proto/wire.pb-c.h"
#include "worker/attempt/scratch_space.h"
#include "worker/attempt/state.h"

#define STAGING_FAILED_AT_NODE "cannot copy its files to node %s: "

struct attempt;
struct worker;

/* All times are by the steady clock. */
struct staging {
    struct path program;
    const char *scratch; /* this worker's own folder inside --scratch */
    uint64_t cache_mib;
    struct scratch_space space;
    struct stager *stagers; /* a list of those that are running */
    int epoll_fd;           /* readable when one has reported; 0 if staging_open was not called */

    bool may_have_outputs; /* The saved stage requests must be scanned for outputs to send. */
    bool cache_has_grown;
    int64_t next_scan_us, next_tidy_us, next_retry_us;

    /* These go to the broker in the node's Condition. */
    bool is_sending;      /* Outputs are on their way to the broker, or waiting for a stager. */
    uint64_t bytes_per_s; /* the last measured speed of a download from the broker */
    VEC(uint64_t) cached; /* samples of the file manifests in the cache, ascending */
};

/* Set `scratch` and `cache_mib` first. A `cache_mib` of 0 stands for a tenth of the disk. */
bool staging_open(struct worker *worker, struct error *error);
/* Kills the stagers. The next worker process continues from what they left on disk. */
void staging_close(struct staging *staging);
/* Kills the stagers that are running. */
void staging_stop(struct staging *staging);

/* Starts a stager that fetches a job's files. Its result comes from staging_next_event. */
bool staging_fetch_inputs(struct worker *worker, const StageRequest *request, struct error *error);
/* Kills that stager, if it still runs. */
void staging_cancel_inputs(struct staging *staging, const AttemptId *id);
/* Starts a stager that sends more files from an ended job's copy, if the request is signed. */
void staging_send_paths(struct worker *worker, const SendPaths *message);

/*
 * Reads the stagers' reports until one completes an attempt's staging, and sets `*attempt` to that
 * attempt. Returns EVENT_STAGED, or EVENT_ENDED with the end reason set. Returns EVENT_NONE when
 * there is nothing more to read.
 */
enum attempt_event staging_next_event(struct worker *worker, struct attempt **attempt);
/* Starts the other stagers that are due. Heartbeats wake the loop often enough for their timers. */
void staging_start_due(struct worker *worker);
/* Returns whether all outputs have been sent and all delivered copies removed. */
bool staging_is_empty(const struct staging *staging);
