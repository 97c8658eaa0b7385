/* What the verbs of gpool-stager share. Only its children touch a job's files, under the job's
 * account. */
#pragma once

#include "base/files.h"
#include "proto/member.h"
#include "proto/records.pb-c.h"
#include "worker/stager/order.h"

struct stage {
    const char *state, *name;
    struct arena arena;
    const StageOrder *order;
    blob packed_order;
    int child_input_fd; /* beside its pipe */
    bool has_delivered;
};

/* What a child hands back. */
struct child_result {
    bool is_partial;
    uint64_t files;
    struct error text; /* why it failed, or else a note */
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

/* "-" is standard input. */
bool stage_read_order(struct stage *stage, const char *path, struct error *error);
struct path stage_order_path(const struct stage *stage, const char *folder);
/* Removes its private copy, if it has one, and its order from that folder. */
void stage_discard(struct stage *stage, const char *folder);
/* The last attempt before this one whose copy is still here. Free its arena, if there is one. */
bool stage_find_earlier(const struct stage *stage, bool also_unsent, struct stage *earlier);

const char *outputs_folder(struct arena *arena, const StageOrder *order);
/* For a child: writes their archive, without the largest files if they do not all fit. */
bool outputs_pack(const StageOrder *order, uint64_t room_bytes, int fd,
                  struct child_result *result);

struct stage_report stage_in(struct stage *stage);
void stage_out(struct stage *stage);
/* For a copy that was kept. */
void stage_retry(struct stage *stage);
void stage_tidy(const char *state, uint64_t cache_bytes);
void stage_retry_all(const char *state);
