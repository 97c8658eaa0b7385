/*
 * gpool-stager moves a job's files between the broker and the node, and manages the private copies
 * in which jobs run. worker/ipc/stager.h lists its commands. This folder may use base, proto and
 * worker/ipc.
 *
 * The stager keeps the worker's rights. Only its children touch a job's files, and they run under
 * the job's account.
 */
#pragma once

#include "base/clock.h"
#include "base/os/files.h"
#include "proto/auth/member.h"
#include "proto/records.pb-c.h"
#include "proto/wire.pb-c.h"
#include "worker/ipc/stager.h"

#define KEEP_US (KEEP_DAYS * 24 * HOUR_US)
#define OUTPUTS_STAY_ON_NODE UINT64_MAX

/* The attempt that a command works on. */
struct stage {
    const char *state, *name;
    struct arena arena;
    const StageRequest *request;
    blob packed_request;
    int child_input_fd; /* a further descriptor that a child reads, besides its pipe */
    /* The broker has all of the outputs. */
    bool has_delivered;
    struct stage_report report; /* sent to the worker when the command is done */
};

/* What a child returns to its parent. */
struct child_result {
    bool is_partial;
    uint64_t files, bytes;
    struct error text; /* why it failed, or else a note for the user */
    /* These two are as in FileManifest. */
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

/*
 * Runs `work` in a child under the job's account, with a pipe that the child writes if `writes` and
 * otherwise reads. Call it before any thread is started.
 */
struct child child_fork(const struct stage *stage, child_work *work, bool writes);
/* Closes the pipe, waits, and returns whether the work succeeded. */
bool child_finish(struct child *child, struct child_result *result);

/* Kills the child, unless child_finish has been called. */
void child_abandon(struct child *child);

/* Reads a packed message from a file, or for "-" from standard input. Returns NULL on failure. */
void *stage_read_message(struct stage *stage, const char *path,
                         const ProtobufCMessageDescriptor *type, struct error *error);
bool stage_read_request(struct stage *stage, const char *path, struct error *error);
struct path stage_request_path(const struct stage *stage, const char *folder);
/* Removes the stage's private copy, if it has one, and its request from that folder. */
void stage_discard(struct stage *stage, const char *folder);
/*
 * Finds the job's latest earlier attempt whose copy is still kept here. With `also_unsent` it also
 * looks among those whose `out` has not finished. If it returns true, free `earlier->arena`.
 */
bool stage_find_earlier(const struct stage *stage, bool also_unsent, struct stage *earlier);

/* The folder that the job ran in: its private copy, or else its own directory. */
const char *outputs_folder(struct arena *arena, const StageRequest *request);
/*
 * Runs in a child. Writes an archive of the outputs, without the largest files if they do not all
 * fit in `room_bytes`. To carry them over to the next attempt, pass OUTPUTS_STAY_ON_NODE, which
 * also includes Python environments.
 */
bool outputs_pack(const StageRequest *request, uint64_t room_bytes, int fd,
                  struct child_result *result);
/* Runs in a child. If the job ran in a copy, lists what it wrote in `written` and `other_files`. */
void outputs_survey(const StageRequest *request, struct child_result *result);
/* Removes the sent files that the job left unchanged, and sets `bytes` to the size of the rest. */
child_work outputs_trim;

enum {
    COPY_IS_BUSY = -2
};

/*
 * Locks the copy with a flock operation. Returns a descriptor that holds the lock, -1 if there is
 * no copy, or COPY_IS_BUSY.
 */
int copy_lock(struct stage *stage, int operation);
/* Moves the stage's request from one folder to another, where it stays for `keep_us`. */
void copy_keep(struct stage *stage, const char *from, const char *to, int64_t keep_us);
/* Trims the copy with outputs_trim, and then keeps it in DELIVERED_FOLDER. */
void copy_keep_delivered(struct stage *stage, const char *from, int64_t keep_us);

struct kept_times {
    int64_t since_us, until_us; /* by the wall clock */
};

/* Reads the stage's request from that folder. A damaged request is removed. */
bool copy_read_kept(struct stage *stage, const char *folder, struct kept_times *times);
/*
 * Removes the delivered copies that expire at or before `expired_us`, and then the oldest for as
 * long as their disk is short of space for `needed_bytes` more.
 */
struct stage_report copies_evict(const char *state, int64_t expired_us, uint64_t needed_bytes);

/* The rest carry out the commands that worker/ipc/stager.h lists. This one is `in`. */
struct stage_report stage_in(struct stage *stage);
void stage_out(struct stage *stage);
/* Repeats `out` for one copy in KEPT_FOLDER. */
void stage_retry(struct stage *stage);
/* This is `paths`. The worker has checked the request's signature. */
void stage_send_paths(struct stage *stage, const SendPaths *asked);
void stage_shrink_cache(const char *state, uint64_t cache_bytes);
void stage_retry_all(const char *state);
