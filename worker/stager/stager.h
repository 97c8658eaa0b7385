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
};

/* What a child hands back. */
struct child_result {
    uint64_t files;
    struct error text; /* why it failed, or else a note */
};

struct child {
    pid_t pid;
    int fd;                      /* the parent's end of a pipe */
    struct child_result *result; /* in memory that both share */
};

typedef bool child_work(const struct stage *stage, int fd, struct child_result *result);

/* Call it before any thread is started. The child's end of the pipe is for writing if `writes`. */
struct child child_start(const struct stage *stage, child_work *work, bool writes);
/* Closes the pipe, waits, and returns whether the work succeeded. */
bool child_finish(struct child *child, struct child_result *result);

/* "-" is standard input. */
bool stage_read_order(struct stage *stage, const char *path, struct error *error);
struct path stage_order_path(const struct stage *stage, const char *folder);
/* Its private copy, if it has one. */
void stage_remove_copy(struct stage *stage);

struct stage_report stage_in(struct stage *stage);
void stage_out(struct stage *stage);
void stage_tidy(const char *state, uint64_t cache_bytes);
