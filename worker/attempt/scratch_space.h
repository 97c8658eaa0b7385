/*
 * The room on the disks of the scratch folder and the cache. A node without room is set aside until
 * there is some, and the copies of ended jobs give way before that happens.
 */
#pragma once

#include "base/os/files.h"
#include "worker/ipc/stager.h"

struct stage_room {
    struct path scratch_disk; /* the folder that --scratch names */
    const char *state;
    struct error fault; /* why the node can take no job, or empty */
    bool has_failed;    /* a job's files did not fit, and the disks have not had room since */
    bool cache_is_short, wants_eviction;
    int64_t next_check_us;
    /* Of the copies in DELIVERED_FOLDER: */
    uint64_t kept_bytes;
    int64_t keep_until_us; /* the earliest, by the wall clock */
};

/* Sets `fault`, `cache_is_short` and `wants_eviction`. It looks at the disks only now and then. */
void stage_room_check(struct stage_room *room);
void stage_room_note_failure(struct stage_room *room);
/* Adds the copies that a stager has kept or counted. */
void stage_room_count(struct stage_room *room, const struct stage_report *report);
/* For the start of an eviction, which counts the copies again. */
void stage_room_forget_count(struct stage_room *room);
