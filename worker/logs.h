/* The jobs' logs on this node, and the reads that the broker passes on. */
#pragma once

#include "base/files.h"
#include "proto/job_spec.h"
#include "proto/link.h"

/* A read that waits for more output. */
struct follower {
    uint64_t job_id, ticket, offsets[STREAM_COUNT];
    int64_t until_us;
};

struct logs {
    struct path folder;
    VEC(struct follower) followers;
    int64_t next_look_us;
};

bool logs_open(struct logs *logs, const char *state, struct error *error);
/* Without the stream; see log_stream_path. */
struct path logs_path(const struct logs *logs, uint64_t job_id);
/* The end of each stream. */
LogPart **logs_tails(const struct logs *logs, struct arena *arena, uint64_t job_id);
/* Removes a log that the broker has all of. */
void logs_drop_if_short(const struct logs *logs, uint64_t job_id, const uint64_t *sizes);

void logs_read(struct logs *logs, struct link *link, const LogQuery *query);
/* Answers the followers that have something to read. Due again at logs_deadline_us. */
void logs_serve_followers(struct logs *logs, struct link *link);
int64_t logs_deadline_us(const struct logs *logs);
/* The broker asks again when a job ends or the link comes back. Job 0 stands for all. */
void logs_drop_followers(struct logs *logs, uint64_t job_id);
