/* The jobs' logs on this node, and the reads that the broker passes on. */
#pragma once

#include "base/os/files.h"
#include "proto/model/job_spec.h"
#include "proto/net/connection.h"

/* A read that waits for more output. */
struct log_follower {
    AttemptId id;
    uint64_t ticket, offsets[STREAM_COUNT];
    int64_t until_us;
};

struct logs {
    struct path folder;
    uint64_t most_unread_bytes; /* see logs_pace_job */
    VEC(struct log_follower) followers;
    int64_t next_look_us, next_quota_us;
};

bool logs_open(struct logs *logs, const char *state, struct error *error);
/* Without the stream; see log_stream_path. */
struct path logs_path(const struct logs *logs, const AttemptId *id);
/* The end of each stream. */
LogPart **logs_tails(const struct logs *logs, struct arena *arena, const AttemptId *id);
/* Removes a log that the broker has all of. */
void logs_drop_if_short(const struct logs *logs, const AttemptId *id, const uint64_t *sizes);
void logs_drop(const struct logs *logs, const AttemptId *id);
/* Now and then removes the oldest logs of jobs that are not held, if all take too much disk. */
void logs_keep_to_quota(struct logs *logs, bool (*is_held)(void *context, uint64_t job_id),
                        void *context);

enum note_result {
    NOTE_ADDED,
    NOTE_WAS_THERE, /* from a worker before this one */
    NOTE_FAILED
};

enum note_result logs_add_note(const struct logs *logs, const AttemptId *id, int stream,
                               const char *line);

void logs_read(struct logs *logs, struct connection *connection, const LogQuery *query);
/* Answers the followers that have something to read. Due again at logs_deadline_us. */
void logs_serve_followers(struct logs *logs, struct connection *connection);
int64_t logs_deadline_us(const struct logs *logs);
/* The broker asks again when a job ends or the link comes back. Job 0 stands for all. */
void logs_drop_followers(struct logs *logs, uint64_t job_id);
