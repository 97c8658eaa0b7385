/* What the verbs of gpool-stager share. Only its children touch a job's files, under the job's
 * account. */
#pragma once

#include "base/clock.h"
#include "base/os/files.h"
#include "proto/auth/membership.h"
#include "proto/records.pb-c.h"
#include "proto/wire.pb-c.h"
#include "worker/ipc/stager.h"

#define KEEP_US (KEEP_DAYS * 24 * HOUR_US)
#define OUTPUTS_STAY_ON_NODE UINT64_MAX

struct stage {
    const char *state, *name;
    struct arena arena;
    const StageRequest *request;
    blob packed_order;
    int child_input_fd; /* beside its pipe */
    bool has_delivered;
    struct stage_report report; /* for the worker, once the verb is done */
};

/* What a child hands back. */
struct child_result {
    bool is_partial;
    uint64_t files, bytes;
    struct error text; /* why it failed, or else a note */
    /* See Parcel. */
    struct error written;
    uint64_t other_files;
};

struct child {
    pid_t pid;
    int fd;                      /* the parent's end of a pipe */
    struct child_result *result; /* in memory that both share */
    bool was_killed;
};

typedef bool child_work(const struct stage *stage, int fd, struct child_result *result);

/* Call it before any thread is started. The child's end of the pipe is for writing if `writes`. */
struct child child_fork(const struct stage *stage, child_work *work, bool writes);
/* Closes the pipe, waits, and returns whether the work succeeded. */
bool child_finish(struct child *child, struct child_result *result);

/* Ends it, unless it is finished. */
void child_abandon(struct child *child);

/* "-" is standard input. Returns NULL on failure. */
void *stage_read_message(struct stage *stage, const char *path,
                         const ProtobufCMessageDescriptor *type, struct error *error);
bool stage_read_order(struct stage *stage, const char *path, struct error *error);
struct path stage_request_path(const struct stage *stage, const char *folder);
/* Removes its private copy, if it has one, and its order from that folder. */
void stage_discard(struct stage *stage, const char *folder);
/* The last attempt before this one whose copy is still here. Free its arena, if there is one. */
bool stage_find_earlier(const struct stage *stage, bool also_unsent, struct stage *earlier);

const char *outputs_folder(struct arena *arena, const StageRequest *request);
/*
 * For a child: writes their archive, without the largest files if they do not all fit. For the
 * next attempt, give OUTPUTS_STAY_ON_NODE as the room; Python environments then go along too.
 */
bool outputs_pack(const StageRequest *request, uint64_t room_bytes, int fd,
                  struct child_result *result);
/* For a child: sets `written` and `other_files`, if the job ran in a copy. */
void outputs_survey(const StageRequest *request, struct child_result *result);
/* Removes the sent files that the job left as they were, and sets `bytes` to the size of the rest.
 */
child_work outputs_trim;

enum {
    COPY_IS_BUSY = -2
};

/* Takes flock's operations. Returns a descriptor that holds the lock, or a negative number. */
int copy_lock(struct stage *stage, int operation);
/* Moves the stage's order from one folder to another, where it stays for `keep_us`. */
void copy_keep(struct stage *stage, const char *from, const char *to, int64_t keep_us);
/* The same for DELIVERED_FOLDER. It trims the copy first. */
void copy_keep_delivered(struct stage *stage, const char *from, int64_t keep_us);

struct kept_times {
    int64_t since_us, until_us; /* by the wall clock */
};

/* Reads the stage's order from that folder. A damaged one is removed. */
bool copy_read_kept(struct stage *stage, const char *folder, struct kept_times *times);
/*
 * Removes the delivered copies that were to be kept until `expired_us` or less, and then the oldest
 * while their disk is short of room for `needed_bytes` more.
 */
struct stage_report copies_evict(const char *state, int64_t expired_us, uint64_t needed_bytes);

struct stage_report stage_in(struct stage *stage);
void stage_out(struct stage *stage);
/* For a copy that was kept. */
void stage_retry(struct stage *stage);
/* The worker has checked the signature of the request. */
void stage_send_paths(struct stage *stage, const SendPaths *asked);
void stage_tidy(const char *state, uint64_t cache_bytes);
void stage_retry_all(const char *state);
