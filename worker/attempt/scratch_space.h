/*
 * Watches the free space on the disks of the scratch folder and of the cache. When space is short,
 * the copies of ended jobs are evicted first. A node without space is set aside until it has some.
 */
#pragma once

#include "base/os/files.h"
#include "worker/ipc/stager.h"

struct scratch_space {
    struct path scratch_parent; /* the folder that --scratch names */
    const char *state;          /* the worker's state folder, which holds the cache */
    struct error fault;         /* why the node can take no job, or empty */
    bool has_failed;            /* A job's files did not fit, and the disks are still short. */
    bool cache_is_short, wants_eviction;
    int64_t next_check_us;
    /* These two describe the copies in DELIVERED_FOLDER. */
    uint64_t kept_bytes;
    int64_t keep_until_us; /* when the first of them expires, by the wall clock */
};

/* Updates `fault`, `cache_is_short` and `wants_eviction`, at most a few times a second. */
void scratch_space_check(struct scratch_space *space);
/* Call this when a job's files did not fit. */
void scratch_space_note_failure(struct scratch_space *space);
/* Adds the copies that a stager has kept or counted. */
void scratch_space_add_copies(struct scratch_space *space, const struct stage_report *report);
/* Call this when an eviction starts, since its stager reports all the copies that remain. */
void scratch_space_reset_copies(struct scratch_space *space);
