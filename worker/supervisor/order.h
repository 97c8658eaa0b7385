/*
 * What passes between a worker and a supervisor.
 *
 * A supervisor runs one job at a time and is used again. It gets each order over a socket, and
 * answers with one byte when the job is over. Everything else goes through its slot file, which
 * it keeps locked while it lives, so that a later worker can find the job and its outcome.
 */
#pragma once

#include <signal.h>

#include "base/files.h"

enum {
    SUPERVISOR_SOCKET_FD = 3,
    SUPERVISOR_SLOT_FD = 4
};
/* Names the layout of all these structs; a later layout needs a new value. */
enum {
    SUPERVISOR_FORMAT = 0x67700001
};
/* Tells a supervisor to look at its slot. Harmless to one that is not listening yet. */
#define SUPERVISOR_NUDGE SIGURG

/* The strings of an order, before its arguments and environment. */
enum {
    ORDER_DIRECTORY,
    ORDER_OUTPUT,
    ORDER_ERROR,
    ORDER_LOG,
    ORDER_NODE,
    ORDER_SCRIPT,
    ORDER_TEXTS
};

/* Followed by `group_count` gids, and then by `text_bytes` of strings that end in NUL. */
struct order_header {
    uint32_t format;
    uint32_t attempt;
    uint64_t job_id;
    uint32_t uid, gid, group_count, umask;
    uint32_t time_limit_s;
    uint32_t argc, envc, text_bytes;
    uint32_t script_arg; /* the argument to replace with the script's path, or 0 */
    bool separate_stderr;
    bool output_is_default; /* so the job may go without it */
    bool streamed;          /* its user is watching, and is told how it ended */
};

/* The worker writes this half of the slot. */
struct slot_claim {
    uint32_t format;
    uint32_t attempt;
    uint64_t job_id;
    int32_t supervisor_pid;
    char stop_reason[128]; /* not empty once the job is to stop */
};

enum slot_phase {
    SLOT_EMPTY,
    SLOT_STARTED,
    SLOT_EXITED,
    SLOT_STOPPED,
    SLOT_TIMED_OUT,
    SLOT_LAUNCH_FAILED,
    SLOT_INTERRUPTED, /* by a signal to the supervisor, as at a shutdown */
};

/* The supervisor writes this half. */
struct slot_report {
    uint64_t job_id;
    uint32_t attempt;
    uint32_t phase;
    int32_t job_pid;
    int32_t exit_code; /* -1 if there is none */
    int64_t ended_wall_us;
    bool has_log;
    char reason[480];
};

struct slot {
    struct slot_claim claim;
    struct slot_report report;
};

/* Of each stream of a job's log, this much of the end is kept. */
#define LOG_KEPT_BYTES (UINT64_C(1) << 30)

static inline struct path log_stream_path(const char *log, int stream)
{
    return path_format("%s.%s", log, stream ? "err" : "out");
}
