/* The jobs' logs on this node: reading them for the broker, and removing old ones. */
#pragma once

#include "base/os/files.h"
#include "proto/auth/results.h"
#include "proto/model/job_spec.h"
#include "proto/net/connection.h"

/*
 * Names an attempt's log. The broker chooses ids, and could give a job that it can read the id of a
 * sealed one. The files of a sealed job therefore have its random log tag in their names too.
 */
struct log_name {
    uint64_t job_id;
    uint32_t serial;
    uint64_t tag; /* 0 unless the job is sealed */
};

/* What the worker's records say about a log that is asked for. */
struct log_source {
    struct log_name name;
    struct results_key key;             /* only if the job is sealed */
    uint64_t least_bytes[STREAM_COUNT]; /* a stream that is shorter has been removed */
};

/* A query, as from `gpool logs --follow`, that is waiting for more output. */
struct log_follower {
    struct log_source source;
    uint64_t ticket, nonce, offsets[STREAM_COUNT];
    int64_t until_us;
};

struct logs {
    struct path folder;
    uint64_t most_unread_bytes; /* from --output-buffer */
    VEC(struct log_follower) followers;
    int64_t next_poll_us, next_quota_us;
};

static inline struct log_name log_name_of(const AttemptRecord *record)
{
    const AttemptId *id = record->attempt_report->id;

    return (struct log_name){id->job_id, id->serial, record->log_tag};
}

bool logs_open(struct logs *logs, const char *state, struct error *error);
/* Returns the path that log_stream_path turns into the file of each stream. */
struct path logs_path(const struct logs *logs, struct log_name name);
/* Returns the last LOG_TAIL_BYTES of each stream, in an array of STREAM_COUNT. */
LogPart **logs_tails(const struct logs *logs, struct arena *arena, struct log_name name);
/* Removes the log if its tails, which the broker has saved, are all of it. */
void logs_drop_if_short(const struct logs *logs, struct log_name name, const uint64_t *sizes);
void logs_drop(const struct logs *logs, struct log_name name);
/*
 * Every ten minutes, checks whether the logs take more than a tenth of their disk. If so, it
 * removes the oldest, except those of the jobs that the worker still holds. It also removes the
 * logs that were set aside before `expired_us`, when the site moved, since no record names those.
 */
void logs_keep_to_quota(struct logs *logs, int64_t expired_us,
                        bool (*is_held)(void *context, uint64_t job_id), void *context);

enum note_result {
    NOTE_ADDED,
    NOTE_WAS_THERE, /* An earlier worker process has added it. */
    NOTE_FAILED
};

/* Appends a line to one stream of the log, unless the stream ends with that line already. */
enum note_result logs_add_note(const struct logs *logs, struct log_name name, int stream,
                               const char *line);

/* Answers the query now, or keeps it as a follower if it asks to wait for output. */
void logs_read(struct logs *logs, struct connection *connection, const LogQuery *query,
               const struct log_source *source);
/* Answers the followers that have something to read. Call it again at logs_deadline_us. */
void logs_serve_followers(struct logs *logs, struct connection *connection);
int64_t logs_deadline_us(const struct logs *logs);
/*
 * Forgets a job's followers, or all of them if `job_id` is 0. The broker repeats its queries when a
 * job ends and after a reconnection.
 */
void logs_drop_followers(struct logs *logs, uint64_t job_id);
